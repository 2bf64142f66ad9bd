"""Which scans share a space, which of them is its reference, and which masks travel with each."""

from collections.abc import Sequence
from contextlib import suppress

from smore_bids.errors import SmoreError
from smore_bids.image.geometry import Grid
from smore_bids.pipeline.task import Load, ScanTask
from smore_bids.scan.contrast import is_after_contrast
from smore_bids.scan.kind import kind_by_name
from smore_bids.scan.source import Source

_NO_LABELS = ("probseg", "defacemask")


def choose_reference(scans: Sequence[ScanTask]) -> ScanTask:
    """The scan whose coarsest direction is finest; among equals, a plain T1w, and then the first."""

    def rank(task: ScanTask) -> tuple[bool, float, bool, bool]:
        coarsest = float(f"{Grid.of(task.source.open()).spacing.max():.2g}")
        return (
            not isinstance(task, Load),
            coarsest,
            is_after_contrast(task.source),
            task.source.name.suffix != "T1w",
        )

    return min(scans, key=rank)


def owner_of(mask: Source, scans: Sequence[Source]) -> Source | None:
    """The scan on whose grid a mask lies. Of several, the one that its sidecar or its name points to."""
    if kind_by_name(mask.name).kind != "mask" or mask.name.suffix in _NO_LABELS:
        return None
    with suppress(SmoreError):
        grid = Grid.of(mask.open())
        named = str([mask.metadata.get(key) for key in ("Sources", "RawSources", "SpatialReference")])

        def closeness(scan: Source) -> tuple[bool, bool, int]:
            shared = scan.name.entities.items() & mask.name.entities.items()
            return scan.path.name in named, scan.name.suffix in str(mask.name), len(shared)

        return max(
            (scan for scan in scans if Grid.of(scan.open()).matches(grid)), key=closeness, default=None
        )
    return None
