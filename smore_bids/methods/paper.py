"""SMORE as published (Zhao et al. 2018), and the two baselines that the paper compares it with."""

import math

import torch
from torch import Tensor, nn

from smore_bids.methods.fourier_burst import fourier_burst_accumulation
from smore_bids.methods.stack import Advance, Stack, training_curve
from smore_bids.networks.edsr import Task, pair_loss
from smore_bids.presets import Preset
from smore_bids.training.early_stopping import Tuning
from smore_bids.training.sampling import PatchSampler, SplineVolume

_PIXELS_AT_ONCE = 120_000


class BSplineMethod:
    """Cubic B-spline interpolation along the thick axis."""

    def __init__(self, recipe: Preset, networks: dict[str, nn.Module]) -> None:
        self.networks = networks

    def share_of_tuning(self, stack: Stack) -> float:
        return 0.0

    def preview(self, stack: Stack) -> Tensor:
        return stack.interpolated()

    def variations(self) -> list[tuple[list[str], float]]:
        return []

    def fine_tune(self, stack: Stack, advance: Advance) -> Tuning:
        return Tuning()

    def predict(self, stack: Stack, advance: Advance) -> Tensor:
        return stack.interpolated()


class PaperMethod:
    """For each rotation, SAA in one through-plane direction and SSR in the other, then fusion.

    Without an SAA network this is the paper's EDSR baseline.
    """

    def __init__(self, recipe: Preset, networks: dict[str, nn.Module]) -> None:
        self._recipe, self.networks = recipe, networks
        self._tasks: dict[str, Task] = (
            {"SAA": "saa", "SSR": "ssr"} if "SAA" in networks else {"SSR": "truncation"}
        )

    def share_of_tuning(self, stack: Stack) -> float:
        return stack.share_of_tuning(self._recipe, self._recipe.patch_size**2 / stack.acquisition.k.item())

    def preview(self, stack: Stack) -> Tensor:
        return self.predict(stack, lambda _: None)

    def variations(self) -> list[tuple[list[str], float]]:
        return [([], 1.0) for _ in self._recipe.inference_rotations]

    def fine_tune(self, stack: Stack, advance: Advance) -> Tuning:
        recipe, k = self._recipe, stack.acquisition.k.item()
        sampler, draw_axes = PatchSampler([stack.interpolated()]), stack.patch_steps(recipe)
        curves = {}
        for role, network in self.networks.items():
            loss = pair_loss(
                network, self._tasks[role], [k], recipe.patch_size, lambda shape: sampler(draw_axes(), shape)
            )
            curves[role] = list(
                training_curve(network, loss, recipe, lambda done: advance(done / len(self._tasks)))
            )
        return Tuning(curves, recipe.steps, recipe.steps)

    @torch.no_grad()
    def predict(self, stack: Stack, advance: Advance) -> Tensor:
        volume, rotations = stack.interpolated(), self._recipe.inference_rotations
        inner, estimates = volume[:, *stack.object_box()], []
        for degrees in rotations:
            turned = result = _turned(inner, degrees)
            for role, network in self.networks.items():
                result = _plane_by_plane(network, result, axis=1 if role == "SSR" else 2)
                advance(1 / (len(rotations) * len(self.networks)))
            # Only the correction is turned back, so that the volume is not blurred by two resamplings.
            estimates.append(inner + _turned(result - turned, -degrees, (inner.shape[1], inner.shape[2])))
        inner.copy_(fourier_burst_accumulation(estimates, self._recipe.fba_exponent))
        return volume


def _plane_by_plane(network: nn.Module, volume: Tensor, axis: int) -> Tensor:
    planes = volume.movedim(axis, 0)
    batches = planes.split(max(_PIXELS_AT_ONCE // planes[0].numel(), 1))
    return torch.cat([network(batch.contiguous()) for batch in batches]).movedim(0, axis)


def _turned(volume: Tensor, degrees: float, size: tuple[int, int] | None = None) -> Tensor:
    """Rotated in plane about its centre, on a canvas of `size`, or else one that holds all of it."""
    if degrees % 90 == 0:
        return volume.rot90(round(degrees / 90), (1, 2))
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    _, height, width = volume.shape
    size = size or (
        math.ceil(abs(cos) * height + abs(sin) * width),
        math.ceil(abs(sin) * height + abs(cos) * width),
    )
    u, v = torch.meshgrid(*(torch.arange(n, device=volume.device) - (n - 1) / 2 for n in size), indexing="ij")
    rows, columns = cos * u + sin * v + (height - 1) / 2, cos * v - sin * u + (width - 1) / 2
    spline = SplineVolume(volume)
    planes = (torch.stack([torch.full_like(rows, z), rows, columns], -1) for z in range(len(volume)))
    return torch.cat([spline(points[None, None])[0] for points in planes])
