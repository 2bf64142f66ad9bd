"""Read and write NIfTI files."""

import math
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from io import IOBase
from pathlib import Path
from typing import Any, BinaryIO, cast

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, SpatialImage

from smore_bids.errors import BadDataError, UnsuitableScanError, UsageError, one_line
from smore_bids.files import require_file, write_bytes

MAX_VOXELS = 250_000_000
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
    return path.name.endswith((".nii", ".nii.gz")) and not path.name.startswith(".")


def stem(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".nii")


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{stem(path)}.json")


def require_nifti_name(path: Path) -> None:
    if not path.name.endswith((".nii", ".nii.gz")):
        raise UsageError(f"{path}: the name must end in .nii or .nii.gz")


def open_image(path: Path) -> SpatialImage:
    """Read the header only."""
    require_file(path)
    try:
        image = nib.load(path, mmap=False)
    except _UNREADABLE as error:
        raise BadDataError(f"{path}: is not a readable NIfTI file: {one_line(error)}") from None
    if not isinstance(image, SpatialImage):
        raise BadDataError(f"{path}: is not a volume")
    return image


def volume_shape(image: SpatialImage) -> tuple[int, int, int]:
    """The shape without trailing axes of length 1. Anything but one real 3-D volume is refused."""
    shape = (*image.shape, 1, 1)
    if math.prod(shape[3:]) > 1:
        raise UnsuitableScanError(f"is a {image.ndim}-D series of {math.prod(shape[3:])} volumes")
    if image.get_data_dtype().kind not in "iuf":
        raise UnsuitableScanError("holds complex or colour values, not a magnitude image")
    if not 0 < math.prod(shape) <= MAX_VOXELS:
        raise BadDataError(f"has {math.prod(shape):,} voxels, and the limit is 1 to {MAX_VOXELS:,}")
    return shape[0], shape[1], shape[2]


def read_voxels(image: SpatialImage) -> np.ndarray:
    """A float32 3-D array that the caller may change."""
    shape = volume_shape(image)
    try:
        name = image.get_filename()
        if name and name.endswith(".nii.gz") and nib.is_proxy(image.dataobj):
            # Reading to the end is what checks gzip's checksum; nibabel stops at the last voxel.
            with igzip.open(name) as file:
                image = type(image).from_stream(file)  # type: ignore[attr-defined]
                voxels = np.asarray(image.dataobj, dtype=np.float32).copy(order="K")
                file.read(1)
        else:
            voxels = np.asarray(image.dataobj, dtype=np.float32).copy(order="K")
    except _UNREADABLE as error:
        raise BadDataError(f"is truncated or corrupt: {one_line(error)}") from None
    return voxels.reshape(shape)


def image_like(voxels: np.ndarray, affine: np.ndarray, source: SpatialImage) -> nib.Nifti1Image:
    """An image with the source's space codes and units, whose sform, qform and pixdim agree."""
    image = nib.Nifti1Image(voxels, affine)
    sform = qform = 0
    if isinstance(source.header, nib.Nifti1Header):
        sform, qform = int(source.header["sform_code"]), int(source.header["qform_code"])
        image.header["xyzt_units"] = source.header["xyzt_units"]
    code = sform or qform or 2  # the space of the matrix that nibabel used; 2 is "aligned"
    image.set_qform(affine, code if qform else 0)
    if not np.allclose(image.get_qform(), affine, atol=1e-3 * nib.affines.voxel_sizes(affine).min()):
        image.set_qform(None, 0)  # a quaternion cannot hold a shear
    elif qform:
        image.header["qform_code"] = qform
    image.set_sform(affine, code)
    return image


def as_int16(image: nib.Nifti1Image) -> nib.Nifti1Image:
    """Scaled to int16 with a slope and no intercept, so that zero stays zero and nothing else becomes it."""
    voxels = np.asarray(image.dataobj)
    slope = np.float32(np.abs(voxels).max() / 32767 or 1)
    counts = np.rint(voxels / slope)
    counts = np.where(counts == 0, np.sign(voxels), counts).astype(np.int16)
    scaled = nib.Nifti1Image(counts, image.affine, image.header, dtype=np.int16)
    scaled.header.set_slope_inter(slope, 0)
    return scaled


def image_writer(image: nib.Nifti1Image, path: Path) -> Callable[[BinaryIO], None]:
    """Writes the image as `path` should hold it. The same image always gives the same bytes."""

    def write(file: BinaryIO) -> None:
        with (
            igzip.IGzipFile("", "wb", 1, file, mtime=0)
            if path.suffix == ".gz"
            else nullcontext(file) as stream
        ):
            image.to_stream(cast(IOBase, stream))

    return write


def write_image(image: nib.Nifti1Image, path: Path) -> None:
    write_bytes(path, image_writer(image, path))
