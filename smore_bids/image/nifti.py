"""Read image files, and write NIfTI."""

import math
import re
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from io import IOBase
from pathlib import Path
from typing import Any, BinaryIO, cast

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, SpatialImage

from smore_bids._support.files import require_file, write_bytes
from smore_bids.errors import BadDataError, UnsuitableScanError, UsageError, one_line

MAX_VOXELS, MAX_AXIS = 250_000_000, 32_767
_EXTENSION = re.compile(r"\.(nii(\.gz)?|mg[hz]|hdr|img)$", re.IGNORECASE)
_CHUNK_BYTES = 2**24
_UNREADABLE: tuple[Any, ...] = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    isal_zlib.error,
    ImageFileError,
    HeaderDataError,
)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz")) and not path.name.startswith(".")


def stem(path: Path) -> str:
    return _EXTENSION.sub("", path.name)


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{stem(path)}.json")


def require_nifti_name(path: Path) -> None:
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        raise UsageError(f"{path}: the name must end in .nii or .nii.gz")


def open_image(path: Path) -> SpatialImage:
    """The image in a file, of which only the header is read."""
    require_file(path)
    try:
        image = nib.load(path, mmap=False)
    except _UNREADABLE as error:
        raise BadDataError(f"{path}: is not a readable NIfTI file: {one_line(error)}") from None
    if not isinstance(image, SpatialImage):
        raise BadDataError(f"{path}: is not a volume")
    return image


def volume_count(image: SpatialImage) -> int:
    return math.prod(map(int, image.shape[3:]))


def volume_shape(image: SpatialImage) -> tuple[int, int, int]:
    """The shape of one volume. An image that is not real-valued, or is too large, is refused."""
    first, second, third, *_ = *map(int, image.shape), 1, 1
    if image.get_data_dtype().kind not in "iuf":
        raise UnsuitableScanError("holds complex or colour values, not a magnitude image")
    if not 0 < (count := first * second * third) <= MAX_VOXELS:
        raise BadDataError(f"has {count:,} voxels, and the limit is 1 to {MAX_VOXELS:,}")
    if (longest := max(first, second, third)) > MAX_AXIS:
        raise BadDataError(f"has {longest:,} voxels along one axis; the limit is {MAX_AXIS:,}")
    return first, second, third


def require_one_volume(image: SpatialImage) -> None:
    if (count := volume_count(image)) > 1:
        raise UnsuitableScanError(f"is a {image.ndim}-D series of {count} volumes")


def read_voxels(image: SpatialImage) -> np.ndarray:
    """The one volume of an image, as a float32 array that the caller may change."""
    require_one_volume(image)
    return read_volumes(image)[..., 0]


def read_volumes(image: SpatialImage) -> np.ndarray:
    """All volumes along a fourth axis. They are what `get_fdata` gives, with any edits made through it."""
    shape, data, cached = (*volume_shape(image), -1), image.dataobj, getattr(image, "_fdata_cache", None)
    try:
        if cached is not None:
            data = cached
        elif isinstance(data, ArrayProxy) and str(data.file_like).lower().endswith(".gz"):
            return _decompressed(data).reshape(shape, order="F")
        return np.asarray(data, dtype=np.float32).copy(order="K").reshape(shape)
    except _UNREADABLE as error:
        raise BadDataError(f"is truncated or corrupt: {one_line(error)}") from None


def _decompressed(proxy: ArrayProxy) -> np.ndarray:
    """The voxels of a gzip file, in one row. Memory is touched only for content that the file holds."""
    voxels, size = np.zeros(math.prod(proxy.shape), np.float32), proxy.dtype.itemsize
    with igzip.open(proxy.file_like) as file:
        file.read(proxy.offset)
        for start in range(0, len(voxels), _CHUNK_BYTES // size):
            part = voxels[start : start + _CHUNK_BYTES // size]
            if len(raw := file.read(len(part) * size)) < len(part) * size:
                raise EOFError("the file ends before its last voxel")
            if (counts := np.frombuffer(raw, proxy.dtype)).any() or proxy.inter:
                part[:] = counts * np.float64(proxy.slope) + proxy.inter
        file.read(1)  # reading to the end is what checks gzip's checksum
    return voxels


class Int16Image(nib.Nifti1Image):
    """A float32 image that is quantised to int16 when it is written.

    The file has a slope and no intercept, so that zero stays zero and nothing else becomes it.
    """

    def to_file_map(self, file_map: Any = None, dtype: Any = None, **_: Any) -> None:
        as_written(self).to_file_map(file_map or self.file_map)


def as_written(image: nib.Nifti1Image) -> nib.Nifti1Image:
    """A copy whose header may be changed. That of an `Int16Image` holds the counts and their slope."""
    if not isinstance(image, Int16Image):
        return nib.Nifti1Image(image.dataobj, image.affine, image.header)
    voxels = read_volumes(image).reshape(image.shape)
    slope = np.float32(np.abs(voxels).max() / 32767 or 1)
    counts = np.rint(voxels / slope)
    counts = np.where(counts == 0, np.sign(voxels), counts).astype(np.int16)
    scaled = nib.Nifti1Image(counts, image.affine, image.header, dtype=np.int16)
    scaled.header.set_slope_inter(slope, 0)
    return scaled


def image_writer(image: nib.Nifti1Image, path: Path) -> Callable[[BinaryIO], None]:
    """A function that writes the image as `path` should hold it. One image always gives the same bytes."""

    def write(file: BinaryIO) -> None:
        with (
            igzip.IGzipFile("", "wb", 1, file, mtime=0)
            if path.suffix.lower() == ".gz"
            else nullcontext(file) as stream
        ):
            image.to_stream(cast(IOBase, stream))

    return write


def write_image(image: nib.Nifti1Image, path: Path) -> None:
    write_bytes(path, image_writer(image, path))
