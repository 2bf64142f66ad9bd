"""Pre-train one network in stages that can be saved and resumed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from smore_bids.networks.device import reproducible
from smore_bids.training.recipes import PretrainingRecipe
from smore_bids.training.sampling import PatchSampler
from smore_bids.training.trainer import Trainer

_STAGES, _TURNS, _VALIDATION_BATCHES = 20, 5, 4


@dataclass(frozen=True)
class Stage:
    """All that is needed to go on from the end of a stage."""

    weights: dict[str, Tensor] = field(default_factory=dict)
    optimiser: dict[str, Tensor] = field(default_factory=dict)
    curve: list[dict[str, float]] = field(default_factory=list)

    @property
    def step(self) -> int:
        return int(self.curve[-1]["Step"]) if self.curve else 0


def pretrain(
    recipe: PretrainingRecipe,
    pools: Sequence[Callable[[], Sequence[Tensor]]],
    validation: Sequence[Tensor],
    *,
    network: nn.Module,
    seed: int,
    start: Stage,
    advance: Callable[[int], object],
) -> Iterator[Stage]:
    """Yield the end of each stage. Every stage seeds itself, so a resumed run equals an unbroken one.

    Each of `pools` loads some of the training volumes. They take turns on the device, a stage each.
    """
    device = validation[0].device
    if start.weights:
        network.load_state_dict(start.weights)
    with reproducible(device, seed):
        held_out_loss = recipe.loss(network.to(device), PatchSampler(validation), recipe.batch_size)
    state, curve, trainer = start.optimiser, list(start.curve), None
    length = -(-recipe.steps // max(_STAGES, _TURNS * len(pools)))
    for first in range(start.step, recipe.steps, length):
        stop, total = min(first + length, recipe.steps), 0.0
        if trainer is None or len(pools) > 1:
            trainer = None  # one pool must go before the next comes
            with reproducible(device, seed):
                sampler = PatchSampler(pools[first // length % len(pools)]())
                trainer = Trainer(
                    network,
                    recipe.loss(network, sampler, recipe.batch_size),
                    rate=recipe.learning_rate,
                    steps=recipe.steps,
                )
                del sampler
            for name, value in state.items():
                trainer.optimiser.state[name].copy_(value)
            state = trainer.optimiser.state
        with reproducible(device, int(np.random.SeedSequence([seed, first]).generate_state(1)[0])):
            for steps, mean in trainer.run(first, stop):
                total += steps * mean
                advance(steps)
        with reproducible(device, seed), torch.no_grad():
            held_out = sum(held_out_loss().item() for _ in range(_VALIDATION_BATCHES)) / _VALIDATION_BATCHES
        curve.append({"Step": stop, "Training": total / (stop - first), "Validation": held_out})
        yield Stage(network.state_dict(), state, curve)
