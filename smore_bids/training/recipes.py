"""How each shipped network is pre-trained: what it is shown, and for how long."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from smore_bids.networks import profile_estimator
from smore_bids.networks.cascade import Cascade
from smore_bids.networks.edsr import EDSR, Task, pair_loss
from smore_bids.networks.weights_file import build_network
from smore_bids.physics.slice_profile import LOG_WIDTHS, gaussian_equivalent
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.training.sampling import PatchSampler, any_axes, chance, log_uniform, uniform

Loss = Callable[[], Tensor]


@dataclass(frozen=True)
class PretrainingRecipe:
    """`networks` are trained together. `loss` takes their one module, a sampler and the batch size."""

    networks: tuple[str, ...]
    loss: Callable[..., Loss]
    steps: int
    batch_size: int
    learning_rate: float

    def build(self, network: Callable[[str], nn.Module] = build_network) -> nn.Module:
        """The module to train, from a function that gives each network by its name."""
        first, *others = map(network, self.networks)
        return Cascade(first, *others) if others else first


def recontrast(patches: Tensor) -> Tensor:
    """A random smooth intensity curve, which half of the time is not monotonic. Air stays dark."""

    def draw(low: float, high: float) -> Tensor:
        return uniform(len(patches), low, high, patches.device).view(-1, 1, 1, 1)

    x = patches.clamp(min=0) ** draw(-0.35, 0.35).exp()
    bent = x + sum(draw(-0.7, 0.7) / j * torch.sin(j * math.pi * x) for j in (1, 2, 3))
    return torch.where(draw(0, 1) < 0.5, bent.abs(), x) * draw(0.6, 1.3)


def _patches(
    sampler: PatchSampler, count: int, shape: tuple[int, int, int], finest: float = 0.47
) -> tuple[Tensor, Tensor]:
    """Patches in any orientation, and their pixel sizes in voxels. Small pixels mimic zero-filling."""
    device = sampler.device
    usual, small = log_uniform(count, 0.86, 1.35, device), log_uniform(count, finest, 1, device)
    pixel = torch.where(chance(count, 0.6, device), usual, small)
    return sampler(any_axes(count, device) * pixel[:, None, None], shape), pixel


def _powers(count: int, device: torch.device) -> Tensor:
    return torch.where(chance(count, 0.45, device), 2.0, uniform(count, 2, 6, device))


def slice_noise(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """(batch, slices, h, w) of unit variance, independent between slices.

    In two patches of three it is correlated in plane, as filtering and zero-filling leave it.
    """
    noise, filtered = torch.randn(shape, device=device), chance(shape[0], 2 / 3, device)
    for axis in (2, 3):
        side = (uniform(shape[0], 0, 0.8, device) * filtered).view(-1, 1, 1, 1)
        noise = (noise + side * (noise.roll(1, axis) + noise.roll(-1, axis))) / (1 + 2 * side**2).sqrt()
    return noise


def _cascade_loss(cascade: Cascade, sampler: PatchSampler, count: int) -> Loss:
    device, slices, samples = sampler.device, 12, 136

    def loss() -> Tensor:
        patches, pixel = _patches(sampler, count, (samples, 48, 48))
        k = (log_uniform(count, 1.5, 7.5, device) / pixel).clamp(1.2, 11)
        usual = torch.where(chance(count, 0.3, device), 1.0, uniform(count, 0.7, 1.3, device))
        widths = torch.where(chance(count, 0.15, device), log_uniform(count, 0.35, 2, device), usual)
        shift = uniform(count, -0.5, 0.5, device)
        acquisition = SliceSelection(slices, samples, k, shift, widths, _powers(count, device))
        size = 0.05 * torch.rand(count, 1, 1, 1, device=device) ** 4
        noise = size * slice_noise((count, slices, *patches.shape[2:]), device)
        return cascade.loss(recontrast(patches), acquisition, noise)

    return loss


def _width_loss(reader: profile_estimator.ProfileEstimator, sampler: PatchSampler, count: int) -> Loss:
    device, samples = sampler.device, 76
    reuse = min(count, 4)  # sampling costs more than this network, so a patch is acquired in several ways
    count -= count % reuse

    def loss() -> Tensor:
        patches, pixel = _patches(
            sampler, count // reuse, (samples, *profile_estimator.PATCH[1:]), finest=0.25
        )
        patches, pixel = patches.repeat(reuse, 1, 1, 1), pixel.repeat(reuse)
        # k does not always follow the pixel size, or any smooth object would read as a wide profile.
        k = log_uniform(count, 1.4, 7, device) / pixel.where(chance(count, 0.4, device), 1)
        k = k.clamp(1.2, profile_estimator.LARGEST_K)
        equivalent = log_uniform(count, math.exp(LOG_WIDTHS[0]), math.exp(LOG_WIDTHS[-1]), device)
        k, power = k.minimum(13 / equivalent), _powers(count, device)
        widths = equivalent / gaussian_equivalent(power, torch.lgamma)
        shift = uniform(count, -2, 2, device)
        slices = noisy_slices(
            SliceSelection(profile_estimator.PATCH[0], samples, k, shift, widths, power), patches
        )
        return reader.loss(slices, k, equivalent)

    def noisy_slices(acquisition: SliceSelection, patches: Tensor) -> Tensor:
        slices = acquisition(recontrast(patches))
        noise = slice_noise(slices.shape, device)
        return slices + 0.05 * torch.rand(count, 1, 1, 1, device=device) ** 2.5 * noise

    return loss


def _edsr_loss(task: Task, network: EDSR, sampler: PatchSampler, count: int) -> Loss:
    def draw(shape: tuple[int, int, int]) -> Tensor:
        return recontrast(_patches(sampler, count, shape)[0])

    return pair_loss(network, task, [2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 6.667], 32, draw)


RECIPES = {
    "cascade": PretrainingRecipe(
        ("saa", "ssr"), _cascade_loss, steps=40_000, batch_size=16, learning_rate=2e-3
    ),
    "width": PretrainingRecipe(("width",), _width_loss, steps=20_000, batch_size=128, learning_rate=3e-3),
    "paper_saa": PretrainingRecipe(
        ("paper_saa",), partial(_edsr_loss, "saa"), steps=20_000, batch_size=64, learning_rate=2e-3
    ),
    "paper_ssr": PretrainingRecipe(
        ("paper_ssr",), partial(_edsr_loss, "ssr"), steps=20_000, batch_size=64, learning_rate=2e-3
    ),
    "edsr": PretrainingRecipe(
        ("edsr",), partial(_edsr_loss, "truncation"), steps=20_000, batch_size=64, learning_rate=2e-3
    ),
}
