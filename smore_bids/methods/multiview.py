"""One volume from several differently oriented stacks, in the manner of Woo et al. (2012)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from smore_bids.methods.correction_limit import noise_variance
from smore_bids.methods.stack import Advance, Stack
from smore_bids.physics.operator import Difference, Identity, Operator
from smore_bids.physics.solver import Term, least_squares

PRIOR, SMOOTHNESS, EDGE = 0.04, 5e-5, 0.03
MODEL_ERROR = 0.004
"""How closely the acquisition model holds at best, as a share of the brightest tissue."""

_ITERATIONS = 8


def misfit(
    stack: Stack, operator: Operator, residual: Tensor, trust: Tensor | float, discord: Tensor
) -> Term:
    """A stack's term in the fit: the change that `operator` acquires should be `residual`.

    The weight is the inverse of their variance: the stack's noise, and the local `discord` between the
    stacks, which chemical shift, flow and distortion cause. `trust` is given for each pixel.
    """
    variance = noise_variance(stack.slices) + operator(discord[None]).clamp_(min=0)
    weight = stack.acquisition.k * trust / (1 + variance / MODEL_ERROR**2)
    return Term(operator, weight, residual)


def fit_stacks(start: Tensor, misfits: Sequence[Term], advance: Advance = lambda _: None) -> Tensor:
    """The x that minimises the misfits + PRIOR |x - start|^2 + SMOOTHNESS sum phi(|grad x| / EDGE).

    phi(t) = sqrt(1 + t^2) preserves edges. Taking the edges from `start` makes the problem linear. Each
    misfit is in terms of the small change x - start, so the blur of resampling it linearly does not matter.
    """
    start, differences = start[None], [Difference(axis) for axis in (1, 2, 3)]
    slopes = [difference(start).neg_() for difference in differences]
    stiffness = (torch.stack(slopes).square().sum(0) + EDGE**2).rsqrt_().mul_(SMOOTHNESS / EDGE / 2)
    smoothness = [
        Term(difference, stiffness, slope) for difference, slope in zip(differences, slopes, strict=True)
    ]
    return least_squares([*misfits, Term(Identity(), PRIOR), *smoothness], _ITERATIONS, advance).add_(start)[
        0
    ]
