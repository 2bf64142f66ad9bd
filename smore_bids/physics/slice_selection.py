"""Slice selection: the operator that turns a fine volume into thick slices."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from smore_bids.physics.interpolation import along, bspline, normalised, offsets
from smore_bids.physics.operator import Operator
from smore_bids.physics.slice_profile import SliceProfile, halvings


@dataclass(frozen=True)
class SliceSelection(Operator):
    """y[s] = sum_i w((i - c_s) / k) x[i] / sum_i w((i - c_s) / k), with w the slice profile.

    The centres c_s of `slices` slices lie k samples apart, centred on `samples` fine samples and
    moved by `shift`. Each tensor holds one value, or one for each volume of a batch.
    """

    slices: int
    samples: int
    k: Tensor
    shift: Tensor
    width: Tensor
    power: Tensor
    table: Tensor | None = None
    reach: float = 0.0
    truncated: bool = False

    @classmethod
    def of(
        cls,
        profile: SliceProfile,
        *,
        k: float,
        slices: int,
        samples: int | None = None,
        device: torch.device | str = "cpu",
    ) -> "SliceSelection":
        """The acquisition of one scan. By default the samples cover the same field of view."""
        values = torch.tensor([[k], [0.0], [profile.width], [profile.power]], device=device)
        return cls(
            slices,
            samples or round(slices * k),
            k=values[0],
            shift=values[1],
            width=values[2],
            power=values[3],
            table=torch.tensor(profile.table, device=device) if profile.table else None,
            reach=profile.reach,
            truncated=profile.shape == "truncation",
        )

    def __call__(self, volumes: Tensor) -> Tensor:
        return along(self.matrix, volumes)

    def adjoint(self, slices: Tensor) -> Tensor:
        return along(self.matrix.mT, slices)

    def blur(self, volumes: Tensor) -> Tensor:
        """The profile applied at every fine sample: as blurred as the slices, without aliasing."""
        return along(self._weights(torch.arange(self.samples, device=self.k.device)[None]), volumes)

    def everywhere(self) -> "SliceSelection":
        """`blur` as an operator: a slice centred on every fine sample."""
        k = self.k.item()
        ones = torch.ones_like(self.k)
        return replace(
            self, slices=self.samples, k=ones, shift=0 * ones, width=self.width * k, reach=self.reach * k
        )

    def interpolate(self, slices: Tensor) -> Tensor:
        """Cubic B-spline interpolation onto the fine samples: the baseline of every comparison."""
        return along(bspline(self.positions, self.slices), slices)

    def pseudo_inverse(self, slices: Tensor) -> Tensor:
        """The truncated pseudo-inverse: the smallest volumes that give `slices`, where the profile passes."""
        return along(torch.linalg.pinv(self.matrix, rtol=0.3), slices)

    def every(self, step: int, start: int = 0) -> "SliceSelection":
        """The acquisition of `slices[start::step]` alone, from the same fine samples."""
        count = len(range(start, self.slices, step))
        middle = start + step * (count - 1) / 2 - (self.slices - 1) / 2
        return replace(
            self,
            slices=count,
            k=self.k * step,
            shift=self.shift + self.k * middle,
            width=self.width / step,
            reach=self.reach / step,
        )

    @cached_property
    def centres(self) -> Tensor:
        """(batch, slices): where each slice lies among the fine samples."""
        counts = torch.arange(self.slices, device=self.k.device) - (self.slices - 1) / 2
        return (self.samples - 1) / 2 + self.shift[:, None] + self.k[:, None] * counts

    @cached_property
    def positions(self) -> Tensor:
        """(batch, samples): where each fine sample lies among the slices."""
        return offsets(self.centres[:, 0], self.samples) / self.k[:, None]

    @cached_property
    def matrix(self) -> Tensor:
        """(batch, slices, samples)."""
        return self._weights(self.centres)

    def _weights(self, centres: Tensor) -> Tensor:
        distance = offsets(centres, self.samples) / self.k[:, None, None]
        if self.table is not None:
            last = len(self.table) - 1
            index = (distance / self.reach + 1) * last / 2
            below = index.floor().clamp(0, last - 1).long()
            weights = torch.lerp(self.table[below], self.table[below + 1], index - below)
            return normalised(weights * (distance.abs() <= self.reach) + 1e-12)
        width = self.width[:, None, None]
        if self.truncated:
            return normalised(torch.sinc(distance / width))
        exponent = halvings(distance, width, self.power[:, None, None])
        exponent = exponent - exponent.amin(-1, keepdim=True)
        # The far tails are cut, because denormal numbers slow a CPU's matrix product many times over.
        return normalised(torch.exp2(-exponent) * (exponent < 30))
