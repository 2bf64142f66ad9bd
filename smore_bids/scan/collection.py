"""A folder of isotropic scans, to train or to experiment on."""

import logging
import re
from itertools import takewhile
from pathlib import Path

from smore_bids.errors import BadDataError, MissingInputError, about
from smore_bids.image import nifti
from smore_bids.image.geometry import MIN_K, Grid
from smore_bids.scan.content import kind_by_content
from smore_bids.scan.kind import kind_of
from smore_bids.scan.names import Name
from smore_bids.scan.sidecars import read_metadata

logger = logging.getLogger(__name__)

_SMALLEST = 8
_NO_SUBJECT = re.compile(r"anat|mri|mprage|flair|(t1|t2|pd)(w|star|starw)?(gd|ce|c)?", re.IGNORECASE)


def isotropic_scans(folder: Path) -> list[Path]:
    """Every NIfTI file below `folder` that is a scan. One that is not isotropic is an error."""
    if not folder.is_dir():
        raise MissingInputError(f"{folder}: no such folder")
    scans = []
    for path in sorted(filter(nifti.is_nifti, folder.rglob("*"))):
        with about(path):
            image = nifti.open_image(path)
            if min(Grid.of(image).shape) < _SMALLEST:
                raise BadDataError(
                    f"measures {image.shape} voxels; a volume needs {_SMALLEST} along each axis"
                )
            verdict = kind_of(Name.of(path), read_metadata(path))
            if verdict.is_anatomical or verdict.kind == "unknown":
                verdict = kind_by_content(nifti.read_voxels(image))
            if not verdict.is_anatomical:
                logger.info("%s: left out, as it %s", path, verdict.reason)
                continue
            if (sizes := Grid.of(image).spacing).max() >= MIN_K * sizes.min():
                raise BadDataError(f"is not isotropic: its voxels measure {sizes.round(3).tolist()}")
        scans.append(path)
    return scans


def subjects_of(paths: list[Path]) -> list[str]:
    """Whose scan each is: its sub- label, else the first part of its path that names no contrast."""

    def parts(path: Path) -> list[str]:
        folders = [part for part in path.parent.parts if not _NO_SUBJECT.fullmatch(part)]
        return [*folders, *(part for part in nifti.stem(path).split("_") if not _NO_SUBJECT.fullmatch(part))]

    labels = [re.findall(r"sub-[^/_.]+", path.as_posix()) for path in paths]
    if all(labels):
        return [found[-1] for found in labels]
    words = list(map(parts, paths))
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))))
    return ["/".join(own[: shared + 1]) for own in words]
