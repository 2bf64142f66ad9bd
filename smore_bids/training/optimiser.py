"""Muon on the hidden convolutions and Adam on the rest, in steps that a CUDA graph can capture."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from smore_bids.networks.device import fast_dtype


def orthogonalised(matrices: Tensor) -> Tensor:
    """Push the singular values of wide matrices towards 1 by five Newton-Schulz steps (Jordan 2024)."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.to(fast_dtype(x.device))
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


class Optimiser:
    """Neither `torch.optim.Muon`, which takes only 2-D weights and always computes in bfloat16, nor
    `torch.optim.Adam`, whose first use imports the compiler for seconds, fits a run of a few steps.
    """

    def __init__(self, network: nn.Module) -> None:
        self._parameters: list[Tensor] = list(network.parameters())
        device = self._parameters[0].device
        self.rate = torch.zeros((), device=device)
        self._hidden: dict[torch.Size, list[Tensor]] = defaultdict(list)
        self._rest: list[Tensor] = []
        for weight in self._parameters:
            hidden = min(weight.shape[:2]) >= 32 and weight.shape[2:].numel() >= 9
            (self._hidden[weight.shape] if hidden else self._rest).append(weight)
        size = sum(weight.numel() for weight in self._rest)
        self.state = {
            "steps": torch.zeros((), device=device),
            "mean": torch.zeros(size, device=device),
            "square": torch.zeros(size, device=device),
        } | {
            str(tuple(shape)): torch.zeros(len(group), shape[0], shape[1:].numel(), device=device)
            for shape, group in self._hidden.items()
        }

    def step(self, loss: Tensor) -> None:
        gradients = dict(zip(self._parameters, torch.autograd.grad(loss, self._parameters), strict=True))
        with torch.no_grad():
            norm = nn.utils.get_total_norm(list(gradients.values()))
            clip = (0.5 / (norm + 1e-6)).clamp(max=1)
            self._adam(clip * torch.cat([gradients[weight].flatten() for weight in self._rest]))
            for shape, group in self._hidden.items():
                self._muon(shape, clip * torch.stack([gradients[weight].flatten(1) for weight in group]))

    def _adam(self, gradient: Tensor) -> None:
        steps = self.state["steps"].add_(1)
        # The mean keeps its bias towards 0: full-sized first steps would throw trained weights off.
        mean = self.state["mean"].lerp_(gradient, 0.1)
        square = self.state["square"].lerp_(gradient.square(), 0.01) / (1 - 0.99**steps)
        update = self.rate * mean / (square.sqrt() + 1e-8)
        for weight, part in zip(self._rest, update.split([w.numel() for w in self._rest]), strict=True):
            weight.sub_(part.view(weight.shape))

    def _muon(self, shape: torch.Size, gradients: Tensor) -> None:
        momentum = self.state[str(tuple(shape))].lerp_(gradients, 0.1)
        # This factor gives the update the size of Adam's, so that both share one rate.
        updates = orthogonalised(gradients.lerp(momentum, 0.9)) * (self.rate * 0.2 * shape[1:].numel() ** 0.5)
        for weight, update in zip(self._hidden[shape], updates, strict=True):
            weight.sub_(update.view(shape))
