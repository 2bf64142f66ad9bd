"""Voxel grids, and the isotropic grid that covers a thick-slice scan's field of view."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from scipy import ndimage

from smore_bids.errors import BadDataError, UnsuitableScanError
from smore_bids.image.nifti import MAX_AXIS, volume_shape

MIN_K, MAX_K = 1.2, 24.0
MAX_SLICES, MIN_PIXELS = 2_000, 8
MAX_OUTPUT_VOXELS = 600_000_000
TOLERANCE = 1e-3
"""Spacings within this share of each other are equal: headers round them."""


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, image: SpatialImage) -> "Grid":
        affine = image.affine
        if affine is None or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise BadDataError("has no usable voxel-to-world matrix")
        return cls(volume_shape(image), np.asarray(affine, dtype=float))

    @property
    def spacing(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)

    @property
    def centre(self) -> np.ndarray:
        """The middle of the field of view, in the world."""
        return nib.affines.apply_affine(self.affine, (np.array(self.shape) - 1) / 2)

    def resolution_along(self, direction: np.ndarray) -> float:
        """The extent of a voxel along a unit vector of the world."""
        return float(np.linalg.norm(direction @ self.affine[:3, :3]))

    def matches(self, other: "Grid") -> bool:
        """Whether the two are one grid, but for a header's rounding."""
        return self.shape == other.shape and np.allclose(
            self.affine, other.affine, atol=1e-4 * self.spacing.min()
        )

    def with_spacing(self, spacing: np.ndarray) -> "Grid":
        """The same field of view, centre and axes, at another voxel size."""
        ratios = self.spacing / spacing
        shape = np.array([sample_count(size, ratio) for size, ratio in zip(self.shape, ratios, strict=True)])
        origin = (np.array(self.shape) - 1) / 2 - (shape - 1) / 2 / ratios
        return Grid(tuple(shape.tolist()), self.affine @ nib.affines.from_matvec(np.diag(1 / ratios), origin))

    def before(self, motion: np.ndarray) -> "Grid":
        """Where these voxels lay before a 4x4 `motion` of the world."""
        return Grid(self.shape, np.linalg.solve(motion, self.affine))

    def after(self, motion: np.ndarray) -> "Grid":
        """Where these voxels lie after a 4x4 `motion` of the world."""
        return Grid(self.shape, motion @ self.affine)

    def cropped(self, box: tuple[slice, ...]) -> "Grid":
        corner = nib.affines.from_matvec(np.eye(3), [side.start for side in box])
        return Grid(tuple(int(side.stop - side.start) for side in box), self.affine @ corner)

    def around(self, inside: np.ndarray) -> "Grid":
        """The smallest box of these voxels that holds all of a mask; for an empty mask, all of them."""
        boxes = ndimage.find_objects(inside.view(np.uint8))
        return self.cropped(boxes[0]) if boxes else self

    def require_within_limit(self) -> "Grid":
        if (voxels := np.prod(self.shape, dtype=float)) > MAX_OUTPUT_VOXELS:
            raise BadDataError(
                f"the output would have {voxels:,.0f} voxels; the limit is {MAX_OUTPUT_VOXELS:,}"
            )
        if max(self.shape) > MAX_AXIS:
            raise BadDataError(
                f"the output would have {max(self.shape):,} voxels along one axis; the limit is {MAX_AXIS:,}"
            )
        return self


def sample_count(slices: int, k: float) -> int:
    """round(slices x k), such that a header's rounding error cannot tip a tie."""
    exact = slices * k
    half = round(2 * exact) / 2
    return max(round(half if abs(exact - half) < 2e-4 * exact else exact), 1)


@dataclass(frozen=True, eq=False)
class SliceGeometry:
    """A grid and its thick axis. A "stack" is its array with that axis moved to the front."""

    grid: Grid
    axis: int

    @property
    def slices(self) -> int:
        return self.grid.shape[self.axis]

    @property
    def slice_spacing(self) -> float:
        return float(self.grid.spacing[self.axis])

    @property
    def normal(self) -> np.ndarray:
        """The direction of the thick axis in the world."""
        return self.grid.affine[:3, self.axis] / self.slice_spacing

    @property
    def fine_spacing(self) -> float:
        return float(np.delete(self.grid.spacing, self.axis).min())

    @property
    def k(self) -> float:
        return self.slice_spacing / self.fine_spacing

    @property
    def pixel(self) -> tuple[float, float]:
        """The in-plane spacings over the finer of them."""
        first, second = (np.delete(self.grid.spacing, self.axis) / self.fine_spacing).round(3).tolist()
        return first, second

    @property
    def fine_grid(self) -> Grid:
        return self.grid.with_spacing(
            np.where(np.arange(3) == self.axis, self.fine_spacing, self.grid.spacing)
        )

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return (self.slices, *np.delete(self.grid.shape, self.axis).tolist())

    @property
    def stacked(self) -> "SliceGeometry":
        """The geometry of the stack: the same voxels, with the thick axis first."""
        order = [self.axis, *np.delete(np.arange(3), self.axis), 3]
        return SliceGeometry(Grid(self.stack_shape, self.grid.affine[:, order]), 0)

    def with_pixels(self, factor: float) -> "SliceGeometry":
        """The same slices, in pixels of at least about `factor` times the finer present ones."""
        sizes = np.array(self.stack_shape[1:])
        counts = np.insert(np.minimum(np.rint(sizes * self.pixel / factor), sizes), self.axis, self.slices)
        return SliceGeometry(self.grid.with_spacing(self.grid.spacing * self.grid.shape / counts), self.axis)

    def to_stack(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, self.axis, 0)

    def from_stack(self, stack: np.ndarray) -> np.ndarray:
        return np.moveaxis(stack, 0, self.axis)

    def require_within_limits(self) -> None:
        if self.slices > MAX_SLICES:
            raise BadDataError(f"has {self.slices} slices; the limit is {MAX_SLICES}")
        if np.delete(self.grid.shape, self.axis).min() < MIN_PIXELS:
            raise BadDataError(f"has slices of fewer than {MIN_PIXELS} pixels across")
        if self.k > MAX_K:
            raise UnsuitableScanError(
                f"its slices are {self.k:.1f} pixels apart, like a localizer's; the limit is {MAX_K:g}"
            )
        self.fine_grid.require_within_limit()
