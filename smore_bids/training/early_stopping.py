"""Training that goes on for as long as it pays on withheld data, and keeps its best weights."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from smore_bids.training.trainer import Trainer

logger = logging.getLogger(__name__)

FIRST_ROUND = 20


@dataclass(frozen=True)
class Tuning:
    """The loss curves; the steps taken and those kept; and the dB that these gained on withheld data."""

    curves: dict[str, list[float]] = field(default_factory=dict)
    steps: int = 0
    kept_steps: int = 0
    worth: float | None = None


def train_while_it_pays(
    network: nn.Module,
    loss: Callable[[], Tensor],
    withheld_loss: Callable[[], float],
    *,
    rate: float,
    most_steps: int,
    least_gain: float,
    advance: Callable[[float], object],
) -> Tuning:
    """In rounds that double the steps, at a constant rate. Each is judged by the mean of its weights.

    A round that adds under `least_gain` dB on the withheld data is the last. `advance` is told the share
    of the first round, which is all that most scans take.
    """
    trainer, curve = Trainer(network, loss, rate=rate, steps=None), []
    best = _weights(network)
    first = least = withheld_loss()
    done, kept = 0, 0
    while done < most_steps:
        if done:
            logger.info(
                "Fine-tuning pays on this scan (%.2f dB after %d steps), so it goes on",
                20 * math.log10(first / least),
                done,
            )
        stop, total, count = min(max(2 * done, FIRST_ROUND), most_steps), torch.zeros_like(best), 0
        for steps, mean in trainer.run(done, stop):
            curve.append(mean)
            total, count = total + _weights(network), count + 1
            advance(0 if done else steps / stop)
        running, done = _weights(network), stop
        _set_weights(network, total / count)
        before, score = least, withheld_loss()
        if score < least:
            best, least, kept = total / count, score, done
        _set_weights(network, running)
        if not 20 * math.log10(before / score) >= least_gain:
            break
    _set_weights(network, best)
    return Tuning({"Cascade": curve}, done, kept, 20 * math.log10(first / least))


def _weights(network: nn.Module) -> Tensor:
    return parameters_to_vector(weight.detach().contiguous() for weight in network.parameters())


def _set_weights(network: nn.Module, values: Tensor) -> None:
    """In place, since a captured graph holds the weights' addresses."""
    weights = list(network.parameters())
    for weight, part in zip(weights, values.split([weight.numel() for weight in weights]), strict=True):
        weight.detach().copy_(part.view(weight.shape))
