"""The one solver: weighted linear least squares, by conjugate gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from smore_bids.physics.operator import Operator


@dataclass(frozen=True)
class Term:
    """sum(weight * (A x - target)^2), with A the `operator`. No target means 0."""

    operator: Operator
    weight: Tensor | float
    target: Tensor | None = None


@torch.no_grad()
def least_squares(
    terms: Sequence[Term], iterations: int, advance: Callable[[float], object] = lambda _: None
) -> Tensor:
    """The x that minimises the sum of the terms, as far as `iterations` steps from 0 reach.

    At least one term has a target. `advance` is told each step's share of the work.
    """

    def total(parts: Callable[[Term], Tensor], chosen: Sequence[Term]) -> Tensor:
        result = parts(chosen[0])
        for term in chosen[1:]:
            result += parts(term)
        return result

    def pulled(term: Term) -> Tensor:
        assert term.target is not None
        return term.operator.adjoint(term.target * term.weight)

    residual = total(pulled, [term for term in terms if term.target is not None])
    x, direction, size = torch.zeros_like(residual), residual.clone(), _dot(residual, residual)
    for _ in range(iterations):
        curvature = total(
            lambda term: term.operator.adjoint(term.operator(direction).mul_(term.weight)), terms
        )
        length = size / (_dot(direction, curvature) + 1e-30)
        x.addcmul_(direction, length)
        residual.addcmul_(curvature, -length)
        size, before = _dot(residual, residual), size
        direction.mul_(size / (before + 1e-30)).add_(residual)
        del curvature
        advance(1 / iterations)
    return x


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Row by row, as one float32 sum over a whole volume would lose digits."""
    return torch.einsum("...i,...i->...", a, b).sum()
