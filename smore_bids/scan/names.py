"""What a BIDS file name says, and the name of its derivative."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from smore_bids.image import nifti
from smore_bids.scan.metadata import BiasPolicy

_SET_ENTITIES = {"echo", "flip", "inv", "mt"}
_LABEL_IMAGES = {"mask", "defacemask", "dseg", "probseg"}


@dataclass(frozen=True)
class Name:
    """Entities by their short keys, in the file's own order. Unknown ones are kept."""

    entities: dict[str, str]
    suffix: str

    @classmethod
    def of(cls, path: Path) -> "Name":
        *pairs, suffix = nifti.stem(path).removesuffix(".json").split("_")
        return cls({key: value for key, _, value in (pair.partition("-") for pair in pairs)}, suffix)

    def __str__(self) -> str:
        return "_".join(
            [*(f"{key}-{value}" if value else key for key, value in self.entities.items()), self.suffix]
        )

    @property
    def derivative(self) -> "Name":
        """A source that has a description keeps it, so that two inputs never share an output."""
        others = {key: value for key, value in self.entities.items() if key != "desc"}
        before = self.entities.get("desc")
        return Name({**others, "desc": f"{before}Smore" if before else "smore"}, self.suffix)

    @property
    def quantitative(self) -> bool:
        return bool(re.fullmatch(r"[A-Z]\w*map|UNIT1", self.suffix))

    @property
    def obstacle(self) -> str | None:
        """Why an image of this name is never enhanced, if it is not."""
        if (part := self.entities.get("part", "mag")) != "mag":
            return f"is not a magnitude image (part-{part})"
        if self.suffix in _LABEL_IMAGES:
            return "is a mask or a segmentation"
        if re.fullmatch(r"(smore|\w+Smore)(Multiview)?", self.entities.get("desc", "")):
            return "is an output of smore-bids"
        return None


def has_image(stem: Path) -> bool:
    """Whether a NIfTI file has this name, even as a link whose content is not fetched."""
    return any(os.path.lexists(f"{stem}{extension}") for extension in (".nii", ".nii.gz"))


def bias_policy(path: Path) -> BiasPolicy:
    """Correcting each image of a set on its own would bias what is fitted across the set."""
    name = Name.of(path)
    if name.quantitative:
        return "skip"
    partner = {"PDw": "T2w", "T2w": "PDw"}.get(name.suffix)
    paired = partner and has_image(path.with_name(str(Name(name.entities, partner))))
    return "restore" if paired or name.suffix == "PDT2" or _SET_ENTITIES & name.entities.keys() else "correct"
