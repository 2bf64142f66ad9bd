"""The kind of an image, as far as its name and its sidecars tell."""

import re
from dataclasses import dataclass
from typing import Literal

from smore_bids.errors import BadDataError
from smore_bids.scan.metadata import Metadata
from smore_bids.scan.names import Name
from smore_bids.scan.schema import anatomical_suffixes

Kind = Literal["scan", "reformat", "map", "phase", "mask", "localizer", "projection", "output", "unknown"]

_MASK_NAME = re.compile(r"roi|seg(-\w+)?|(brain)?mask|labels?|(.*\+)?aseg|wmparc|segmentation", re.IGNORECASE)
_LOCALIZER = re.compile(r"locali[sz]er|scout|survey|\b3.?pl(ane)?.?loc", re.IGNORECASE)
_OWN_OUTPUT = re.compile(r"(smore|\w+Smore)(Multiview|Guided)?")
_COMPLEX_PARTS = {"PHASE", "P", "PHASE MAP", "REAL", "R", "IMAGINARY", "I"}
_MAP_TYPES = re.compile(r"ADC|(T1|T2|T2_STAR|R1|R2|PD)[ _]?MAP")
_PROJECTIONS = {"MIP", "MNIP", "MINIP", "MIN IP", "PROJECTION IMAGE"}
_NO_UNITS = {"arbitrary", "a.u.", "au", "none"}


@dataclass(frozen=True)
class Verdict:
    """An image's kind, and the evidence for it as a phrase that can follow the file's name."""

    kind: Kind
    reason: str = ""

    @property
    def is_anatomical(self) -> bool:
        """Whether its voxels are weighted means of tissue, which the method's model of a slice needs."""
        return self.kind in ("scan", "reformat", "map")


def kind_of(name: Name, metadata: Metadata) -> Verdict:
    """Either of the two can rule a scan out. If the name says outright that it is one, they conflict."""
    by_name, by_sidecar = kind_by_name(name), _kind_by_sidecar(metadata)
    if by_sidecar.kind == "phase" and name.entities.get("part") == "mag":
        raise BadDataError(f"is named part-mag, but by its sidecar it {by_sidecar.reason}")
    if by_name.kind not in ("scan", "unknown"):
        return by_name if by_sidecar.is_anatomical else by_sidecar
    if by_name.kind == "unknown" and by_sidecar.kind in ("scan", "reformat"):
        return by_name
    return by_sidecar


def kind_by_name(name: Name) -> Verdict:
    suffixes, entities = anatomical_suffixes(), name.entities
    if name.suffix in suffixes.masks or _MASK_NAME.fullmatch(name.suffix) or entities.get("label"):
        return Verdict("mask", "is a mask or a segmentation")
    if (part := entities.get("part", "mag")) != "mag":
        return Verdict("phase", f"is not a magnitude image (part-{part})")
    if name.suffix in ("ph", "phase", "phasediff", "real", "imaginary"):  # as dcm2niix ends them
        return Verdict("phase", f"is not a magnitude image (_{name.suffix})")
    if _LOCALIZER.search(f"{entities.get('acq', '')} {name.suffix}"):
        return Verdict("localizer", "is a localizer")
    if _OWN_OUTPUT.fullmatch(entities.get("desc", "")):
        return Verdict("output", "is an output of smore-bids")
    if name.suffix in suffixes.maps or re.fullmatch(r"[A-Z]\w*map", name.suffix):
        return Verdict("map", "is a quantitative map")
    if name.suffix in suffixes.scans:
        return Verdict("scan")
    return Verdict("unknown", "has a suffix that BIDS does not give to anatomical images")


def _kind_by_sidecar(metadata: Metadata) -> Verdict:
    types, units = metadata.words("ImageType"), str(metadata.get("Units") or "none")
    if "SidecarFormat" in metadata.own and "AnisotropyFactor" in metadata.own:
        return Verdict("output", "is an output of smore-bids")
    if "LOCALIZER" in types or _LOCALIZER.search(str(metadata.get("SeriesDescription"))):
        return Verdict("localizer", "is a localizer, by its sidecar")
    parts = types & _COMPLEX_PARTS
    # Inversion recovery is often reconstructed with its sign, which is the real part and yet a scan.
    if metadata.get("InversionTime") or "IR" in metadata.words("ScanningSequence"):
        parts -= {"REAL", "R"}
    if parts:
        return Verdict("phase", f"is not a magnitude image (ImageType {max(parts, key=len)})")
    if units.lower() in ("rad", "radians"):
        return Verdict("phase", "is not a magnitude image (Units rad)")
    if projections := types & _PROJECTIONS:
        return Verdict("projection", f"is an intensity projection (ImageType {min(projections)})")
    if units.lower() not in _NO_UNITS:
        return Verdict("map", f"is a quantitative map (Units {units})")
    if maps := sorted(filter(_MAP_TYPES.fullmatch, types)):
        return Verdict("map", f"is a quantitative map (ImageType {maps[0]})")
    return Verdict("reformat" if metadata.reformatted else "scan")
