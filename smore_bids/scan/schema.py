"""The suffixes of anatomical images, from the BIDS schema that pybids installs."""

from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Suffixes:
    """Weighted scans, quantitative maps, and masks or segmentations."""

    scans: frozenset[str]
    maps: frozenset[str]
    masks: frozenset[str]


@cache
def anatomical_suffixes() -> Suffixes:
    from bidsschematools.schema import load_schema

    files = load_schema().rules.files
    raw = {suffix for rule in files.raw.anat.values() for suffix in rule.suffixes}
    derived = {
        suffix
        for rule in files.deriv.imaging.values()
        if "anat" in rule.get("datatypes", ())
        for suffix in rule.suffixes
    }
    maps, masks = (
        set(files.raw.anat.parametric.suffixes),
        {*files.raw.anat.defacemask.suffixes, *derived - raw},
    )
    return Suffixes(frozenset(raw - maps - masks), frozenset(maps), frozenset(masks))
