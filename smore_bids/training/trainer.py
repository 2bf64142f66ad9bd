"""The one training loop: pre-training and fine-tuning, any network, any device."""

from collections.abc import Callable, Iterator
from functools import cache

import torch
from torch import Tensor, nn

from smore_bids.training.optimiser import Optimiser

_REPORT_EVERY, _WARM_UP = 10, 5


class Trainer:
    """Minimises `loss`, which draws its own batch on the network's device.

    On CUDA the whole step, sampling included, is replayed from one captured graph, so `loss` must
    not read a tensor's value on the host or copy one from it. With no number of `steps`, the rate
    stays constant after a short warm-up.
    """

    def __init__(
        self, network: nn.Module, loss: Callable[[], Tensor], *, rate: float, steps: int | None
    ) -> None:
        self.optimiser = Optimiser(network)
        self._loss, self._rate, self._steps = loss, rate, steps
        self._replay = self._captured_step() if self.optimiser.rate.is_cuda else None

    def step(self) -> Tensor:
        with torch.enable_grad():
            loss = self._loss()
            self.optimiser.step(loss)
        return loss.detach()

    def run(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, float]]:
        """Take steps `start` to `stop`; every few of them, yield their number and their mean loss."""
        stop = stop or self._steps or 0
        for first in range(start, stop, _REPORT_EVERY):
            steps = range(first, min(first + _REPORT_EVERY, stop))
            total = torch.zeros_like(self.optimiser.rate)
            for step in steps:
                self.optimiser.rate.fill_(self._rate * schedule(step, self._steps))
                total += (self._replay or self.step)()
            yield len(steps), total.item() / len(steps)

    def _captured_step(self) -> Callable[[], Tensor]:
        stream = _capture_stream(self.optimiser.rate.device)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):  # the rate is still 0, so warming up leaves the weights alone
                self.step()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            loss = self.step()
        for state in self.optimiser.state.values():
            state.zero_()

        def replay() -> Tensor:
            graph.replay()
            return loss

        return replay


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for each GPU: torch's own lies on the first, and each new one keeps workspaces for good."""
    return torch.cuda.Stream(device)


def schedule(step: int, steps: int | None) -> float:
    """Share of the full learning rate: up over the first 4% of the steps, down over the last 70%."""
    if steps is None:
        return min((step + 1) / _WARM_UP, 1.0)
    return min((step + 1) / (0.04 * steps), (steps - step) / (0.7 * steps), 1.0)
