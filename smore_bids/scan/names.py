"""The entities and suffix of a BIDS file name."""

from dataclasses import dataclass
from pathlib import Path

from smore_bids.image import nifti


@dataclass(frozen=True)
class Name:
    """Entities by their short keys, in the file's own order, and the suffix. Unknown keys are kept."""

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

    def without(self, *keys: str) -> "Name":
        return Name({key: value for key, value in self.entities.items() if key not in keys}, self.suffix)
