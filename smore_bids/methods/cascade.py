"""The default method: fine-tune the cascade on its own first estimate, then average over views."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from smore_bids.methods.augmentation import Augmentation, augmentations
from smore_bids.methods.correction_limit import limit_correction
from smore_bids.methods.stack import Advance, Stack, training_curve
from smore_bids.networks.cascade import Cascade, as_pretrained, condition, features, interleaves, render
from smore_bids.networks.device import mixed_precision
from smore_bids.networks.tiling import TILE_VOXELS, tiled
from smore_bids.networks.unet import HALO, PLANAR_HALO, STRIDE, SUB_SLICES, UNet
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.presets import Preset
from smore_bids.training.early_stopping import Tuning, train_while_it_pays
from smore_bids.training.sampling import PatchSampler, chance, uniform

PATCH_SLICES, _WITHHELD_PATCHES = 12, 20
TUNED_SHARE = 0.7
"""The share of fine-tuning's change to the weights that stays. The rest fits the patches that were drawn."""


class CascadeMethod:
    """The cascade, fine-tuned and then averaged over augmentations of the stack.

    A planar cascade starts from random weights and has no first estimate, so it learns from the acquired
    slices. `tuned_share` and `limited` are there for ablations.
    """

    def __init__(
        self,
        recipe: Preset,
        networks: dict[str, nn.Module],
        *,
        tile_voxels: int = TILE_VOXELS,
        tuned_share: float = TUNED_SHARE,
        limited: bool = True,
    ) -> None:
        self.networks, self._cascade = networks, Cascade(networks["SAA"], networks["SSR"])
        self._planar = isinstance(networks["SAA"], UNet) and networks["SAA"].architecture.planar
        self._recipe, self._tile_voxels, self._tuned_share, self._limited = (
            recipe,
            tile_voxels,
            tuned_share,
            limited,
        )
        self._views = augmentations(recipe.inference_rotations)

    def share_of_tuning(self, stack: Stack) -> float:
        side = self._recipe.patch_size
        return stack.share_of_tuning(self._recipe, PATCH_SLICES * side * (1 if self._planar else side))

    def preview(self, stack: Stack) -> Tensor:
        return self.estimate(stack, augmentations([0]), lambda _: None)

    def variations(self) -> list[tuple[list[str], float]]:
        return [(view.flips, view.zoom) for view in self._views]

    def fine_tune(self, stack: Stack, advance: Advance) -> Tuning:
        """Take the estimate as truth, degrade it along directions acquired sharp, and learn to undo that."""
        recipe, device = self._recipe, stack.slices.device
        side, count = recipe.patch_size, recipe.batch_size
        if self._planar:
            truth = stack.slices
        else:
            # A short run sees little of the scan, so only that much of it is estimated.
            extent = max(
                math.isqrt(
                    min(recipe.steps, 80 if recipe.stops_early else recipe.steps) * count * side**2 // 10
                ),
                48,
            )
            truth = self.estimate(stack.centre(extent, extent), self._views[:1], lambda _: None)
        truth, draw_axes = truth.clamp(-1, 4), stack.patch_steps(recipe)
        _, known = as_pretrained(stack.slices[None], stack.acquisition)
        part = known.every(interleaves(known))
        k = part.k.item()
        part = replace(part, slices=PATCH_SLICES, samples=math.ceil((PATCH_SLICES + 2) * k))
        lengths = torch.tensor([1.0, *stack.pixel], device=device)[:, None]

        def batch(sampler: PatchSampler) -> tuple[Tensor, SliceSelection]:
            degraded, across, normal = draw_axes().unbind(1)
            swap = chance(count, 1 if self._planar else 0.5, device)[:, None]
            axes = torch.stack([degraded, normal.where(swap, across), across.where(swap, normal)], 1)
            patches = sampler(axes * lengths, (part.samples, 1 if self._planar else side, side))
            return patches, replace(part, shift=uniform(count, -0.5, 0.5, device))

        if recipe.stops_early:
            return self._tune_while_it_pays(truth, batch, advance)
        sampler, start = (
            PatchSampler([truth]),
            [weight.detach().clone() for weight in self._cascade.parameters()],
        )
        curve = list(
            training_curve(self._cascade, lambda: self._cascade.loss(*batch(sampler)), recipe, advance)
        )
        if not self._planar:
            for weight, before in zip(self._cascade.parameters(), start, strict=True):
                weight.detach().lerp_(before, 1 - self._tuned_share)
        return Tuning({"Cascade": curve}, recipe.steps, recipe.steps)

    def _tune_while_it_pays(
        self, truth: Tensor, batch: Callable[[PatchSampler], tuple[Tensor, SliceSelection]], advance: Advance
    ) -> Tuning:
        """A quarter of the estimate is withheld from training."""
        edge = max(truth.shape[1] // 4, 2)
        sampler, other = PatchSampler([truth[:, edge:]]), PatchSampler([truth[:, :edge]])
        withheld = [batch(other) for _ in range(_WITHHELD_PATCHES // self._recipe.batch_size + 1)]

        @torch.no_grad()
        def withheld_loss() -> float:
            return sum(self._cascade.loss(*each).item() for each in withheld)

        return train_while_it_pays(
            self._cascade,
            lambda: self._cascade.loss(*batch(sampler)),
            withheld_loss,
            rate=self._recipe.learning_rate,
            most_steps=self._recipe.steps,
            least_gain=self._recipe.least_gain,
            advance=advance,
        )

    def predict(self, stack: Stack, advance: Advance) -> Tensor:
        return self.estimate(stack, self._views, advance)

    @torch.no_grad()
    def estimate(self, stack: Stack, chosen: list[Augmentation], advance: Advance) -> Tensor:
        slices, acquisition = as_pretrained(stack.slices[None], stack.acquisition)
        step, box = interleaves(acquisition), stack.object_box()
        volume = slices.new_zeros(1, acquisition.samples, *slices.shape[2:])
        share = 1 / (step * len(chosen))
        for start in range(step):
            part, geometry = slices[:, start::step], acquisition.every(step, start)
            correction = part.new_zeros(1, SUB_SLICES, *part.shape[1:])
            for view in chosen:
                zoomed = replace(geometry, k=geometry.k * view.zoom)
                seen = self._correction(
                    view.apply(part[..., *box]), zoomed, lambda done: advance(done * share)
                )
                correction[..., *box].add_(view.undo(seen), alpha=1 / len(chosen))
                del seen
            volume.add_(render(part, correction, geometry), alpha=1 / step)
        return limit_correction(volume[0], stack.slices, stack.acquisition) if self._limited else volume[0]

    def _correction(self, slices: Tensor, acquisition: SliceSelection, advance: Advance) -> Tensor:
        height, width = slices.shape[2:]
        inputs = [features(F.pad(slices, (0, -width % STRIDE[2], 0, -height % STRIDE[1]), mode="replicate"))]
        given, halos = condition(acquisition), PLANAR_HALO if self._planar else HALO
        with mixed_precision(slices.device):
            for network in self.networks.values():
                run = partial(network, condition=given)
                inputs.append(
                    tiled(run, inputs, halos, STRIDE, self._tile_voxels, lambda done: advance(done / 2))
                )
        return inputs[-1][..., :height, :width]
