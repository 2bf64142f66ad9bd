"""The names of everything that goes into a derivative dataset."""

from pathlib import Path

from smore_bids.image import nifti
from smore_bids.scan.names import Name
from smore_bids.scan.source import Source

DEFAULT_DESC = "smore"
GUIDED, MULTI_VIEW = "Guided", "Multiview"

IGNORED_BY_BIDS = [
    "logs",
    "*.safetensors",
    "*.html",
    "figures",
    "group_metrics.*",
    "*_biasfield.nii.gz",
    "*_uncertainty.nii.gz",
    "*_xfm.txt",
    "ratings*.tsv",
    "*_roi.*",
]
_AFTER_SPACE = ("split", "chunk", "seg", "res", "den", "label", "desc")


def output_path(folder: Path, source: Source, desc: str, name: Name | None = None) -> Path:
    """Where a result of `source` goes in the derivative dataset `folder`, by its own name or by `name`.

    A source that has a description keeps it in front, so that two inputs never share an output.
    """
    assert source.root is not None
    name = name or source.name
    before = name.entities.get("desc")
    entities = name.without("desc").entities | {
        "desc": before + desc[0].upper() + desc[1:] if before else desc
    }
    return folder / source.path.parent.relative_to(source.root) / f"{Name(entities, name.suffix)}.nii.gz"


def in_space(name: Name, space: str) -> Name:
    """The name with a `space-` entity in its place. One that it had stays in front."""
    later = {key: value for key, value in name.entities.items() if key in _AFTER_SPACE}
    own = name.entities.get("space")
    earlier = name.without("space", *later).entities
    return Name(earlier | {"space": own + space.title() if own else space} | later, name.suffix)


def companion_path(output: Path, ending: str) -> Path:
    """A file that belongs to a result, such as its `SAA.safetensors`."""
    return output.with_name(f"{nifti.stem(output)}_{ending}")


def participant_of(folder: Path, path: Path) -> str:
    """The top folder of a path within a dataset, such as sub-01."""
    return path.relative_to(folder).parts[0]


def note_path(folder: Path, output: Path, source: Source | None) -> Path:
    """The log entry that says why a result is not there. That of a plain result goes by its source's name."""
    plain = source is not None and output == output_path(folder, source, DEFAULT_DESC)
    return (
        folder
        / "logs"
        / participant_of(folder, output)
        / f"{(source.path if source and plain else output).name}.json"
    )


def pictures_path(folder: Path, output: Path) -> Path:
    return folder / participant_of(folder, output) / "figures" / companion_path(output, "pictures.json").name


def page_name(participant: str) -> str:
    return f"{participant}.html"
