"""One scan to enhance, and what came of it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from smore_bids.scan.source import Source

State = Literal["done", "up to date", "skipped", "failed"]


@dataclass(frozen=True)
class Job:
    """`uri` names the source in the sidecar. The fields from `root` on are for a scan in a dataset.

    `status` is where a skip or a failure is recorded, and `skip` a reason that the name alone gives.
    `figures` is the folder for the report's pictures, if there is to be a report.
    """

    source: Path
    output: Path
    uri: str
    root: Path | None = None
    status: Path | None = None
    skip: str | None = None
    figures: Path | None = None
    scan: Source | None = None

    @property
    def input(self) -> Source:
        return self.scan or Source(self.source, self.root)

    @property
    def participant(self) -> str:
        """The name of the scan's top folder in its dataset, such as sub-01."""
        assert self.root is not None
        return self.source.relative_to(self.root).parts[0]

    def combined_into(self, output: Path) -> "Job":
        """The job of a multi-view volume beside this scan's output. It goes by its own name."""
        status = self.status and self.status.with_name(f"{output.name}.json")
        return replace(self, source=self.source.with_name(output.name), output=output, status=status)


@dataclass(frozen=True)
class Outcome:
    """`message` is one line. `exit_status` is what the program returns if this was its only scan."""

    job: Job
    state: State
    message: str = ""
    exit_status: int = 0
