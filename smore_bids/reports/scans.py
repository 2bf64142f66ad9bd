"""What became of each input image, as the output folder tells it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from smore_bids._support.files import read_json
from smore_bids.dataset.job import Job
from smore_bids.dataset.store import finished_sidecar
from smore_bids.errors import SmoreError, one_line
from smore_bids.image import nifti
from smore_bids.scan.names import Name

STATES = ("done", "failed", "never ran", "skipped")
_MULTI_VIEW = "sub-*_desc-*[sS]moreMultiview_*.nii.gz"


@dataclass(frozen=True, eq=False)
class Scan:
    """`sidecar` is the output's, and is empty unless the scan is done."""

    job: Job
    state: str
    reason: str = ""
    sidecar: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def name(self) -> Name:
        return Name.of(self.job.source)

    @property
    def participant(self) -> str:
        return self.job.participant

    @property
    def warnings(self) -> list[str]:
        return [str(warning) for warning in self.items("Warnings")]

    def get(self, *keys: str) -> Any:
        """A value at any depth of the sidecar, or None."""
        value: Any = self.sidecar
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def items(self, key: str) -> list[Any]:
        value = self.get(key) or []
        return value if isinstance(value, list) else [value]

    def number(self, *keys: str) -> float | None:
        value = self.get(*keys)
        return value if isinstance(value, int | float) else None


def read_scan(job: Job) -> Scan:
    """A recorded skip or failure is newer than any output, since success clears the record."""
    sidecar = finished_sidecar(job.output)
    if sidecar and sidecar.get("Sources") != [job.uri]:  # it is the output of this file's .nii.gz twin
        sidecar = None
    if job.status and job.status.exists():
        try:
            status = read_json(job.status)
        except SmoreError as error:
            status = {"Reason": one_line(error)}
        state, reason = "skipped" if status.get("State") == "skipped" else "failed", str(status.get("Reason"))
        if not sidecar:
            return Scan(job, state, reason)
        if reason != job.skip:  # a map that one run asked for stays done when the next does not ask
            return Scan(job, state, f"{reason} (the output of an earlier run is still there)")
    if sidecar:
        return Scan(job, "done", sidecar=sidecar)
    if job.skip:
        return Scan(job, "skipped", job.skip)
    remains = job.output.exists() or nifti.sidecar_of(job.output).exists()
    return Scan(job, "never ran", "its output or the output's sidecar is missing or damaged" * remains)


def count_states(scans: Iterable[Scan]) -> dict[str, int]:
    counts = Counter(scan.state for scan in scans)
    return {state: counts[state] for state in STATES}


def multi_view_volumes(scans: Iterable[Scan]) -> list[Scan]:
    """The volumes beside these scans' outputs that combine several stacks, and those that failed to."""
    found = []
    for folder, job in {scan.job.output.parent: scan.job for scan in scans}.items():
        notes = job.status.parent.glob(f"{_MULTI_VIEW}.json") if job.status else ()
        # A participant's sessions share one folder of notes.
        session = Name.of(job.source).entities.get("ses")
        failed = {note.stem for note in notes if Name.of(note).entities.get("ses") == session}
        names = {path.name for path in folder.glob(_MULTI_VIEW)} | failed
        found += [_read_multi_view(job.combined_into(folder / name)) for name in sorted(names)]
    return found


def _read_multi_view(job: Job) -> Scan:
    try:
        if job.status and job.status.exists():
            failure = f"The stacks were not combined: {read_json(job.status).get('Reason')}"
            return Scan(job, "failed", sidecar={"Warnings": [failure]})
        return Scan(job, "done", sidecar=read_json(nifti.sidecar_of(job.output)))
    except SmoreError as error:
        return Scan(job, "done", sidecar={"Warnings": [one_line(error)]})
