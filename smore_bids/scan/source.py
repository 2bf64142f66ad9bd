"""An input image, and the one decision on what it is."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from nibabel.spatialimages import SpatialImage

from smore_bids._support.files import sha256
from smore_bids._support.json_value import Json
from smore_bids.errors import BadDataError, UnsuitableScanError
from smore_bids.image import nifti
from smore_bids.scan.content import kind_by_content, repeats_its_slices
from smore_bids.scan.kind import Verdict, kind_by_name, kind_of
from smore_bids.scan.metadata import Metadata
from smore_bids.scan.names import Name
from smore_bids.scan.sidecars import read_metadata

Standing = Literal["named", "found", "ignored"]
"""The user named the image or its suffix; or it was only found in a dataset; or .bidsignore lists it."""


@dataclass(frozen=True, eq=False)
class Source:
    """A file, or an image in memory with the content of its sidecar.

    `root` is the BIDS dataset that it belongs to, and `lesion_masks` mark what N4 must leave out.
    """

    path: Path
    root: Path | None = None
    standing: Standing = "named"
    lesion_masks: tuple[Path, ...] = ()
    in_memory: SpatialImage | None = None
    sidecar: Mapping[str, Json] | None = None

    @classmethod
    def of_image(cls, image: SpatialImage, sidecar: Mapping[str, Json] | None = None) -> "Source":
        return cls(Path(image.get_filename() or "the image"), in_memory=image, sidecar=sidecar)

    @cached_property
    def name(self) -> Name:
        return Name.of(self.path)

    @property
    def uri(self) -> str:
        """How a sidecar names it: by a BIDS URI, or outside a dataset by its file name."""
        return f"bids:raw:{self.path.relative_to(self.root).as_posix()}" if self.root else self.path.name

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata(self.sidecar or {}) if self.in_memory else read_metadata(self.path, self.root)

    @cached_property
    def sha256(self) -> str:
        """The hash of its file, or of the voxels of an image in memory."""
        if self.in_memory:
            return hashlib.sha256(nifti.read_volumes(self.in_memory).tobytes()).hexdigest()
        return sha256(self.path)

    def open(self) -> SpatialImage:
        return self.in_memory or nifti.open_image(self.path)

    def obstacle_in_name(self) -> str | None:
        """Why it is not enhanced, if its name alone tells."""
        return self._obstacle(kind_by_name(self.name))

    def require_anatomical(self) -> Verdict:
        """Its kind, by its name, sidecars and header. Anything that is not to be enhanced is unsuitable."""
        if reason := self.obstacle_in_name() or self._obstacle(verdict := kind_of(self.name, self.metadata)):
            raise UnsuitableScanError(reason)
        twin = self.path.with_name(f"{self.path.name}.gz")
        if self.root and os.path.lexists(twin):
            raise BadDataError("has a .nii.gz twin, which is the one that is used; remove one of them")
        image = self.open()
        echo_times = self.metadata.numbers("EchoTime")
        if not nifti.volume_count(image) == 2 == (2 if self.name.suffix == "PDT2" else len(set(echo_times))):
            nifti.require_one_volume(image)
        return verdict

    def read_stacks(self, axis: int) -> list[np.ndarray]:
        """Each echo's voxels with `axis` first, once they are seen to be a scan's."""
        stacks = list(np.moveaxis(nifti.read_volumes(self.open()), (3, axis), (0, 1)))
        for stack in stacks:
            if not (verdict := kind_by_content(stack)).is_anatomical:
                if kind_by_name(self.name).kind == "unknown":
                    raise UnsuitableScanError(verdict.reason)
                raise BadDataError(f"is named as a {self.name.suffix} image, but {verdict.reason}")
            if repeats_its_slices(stack):
                raise UnsuitableScanError("was resampled already: it repeats its slices")
        return stacks

    def _obstacle(self, verdict: Verdict) -> str | None:
        if verdict.kind in ("map", "unknown"):
            ask = f"{verdict.reason}; ask for it with --modalities {self.name.suffix}"
            return None if self.standing == "named" else ask
        if not verdict.is_anatomical:
            return verdict.reason
        return "is listed in .bidsignore" if self.standing == "ignored" else None
