"""Tasks: each is the inputs, guides and settings of one result, and where that result goes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from smore_bids.errors import BadDataError, UnsuitableScanError, UsageError, about
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.pipeline.plan import Plan, make_plan
from smore_bids.scan.contrast import contrast_difference
from smore_bids.scan.source import Source
from smore_bids.settings import Settings

MAX_STACKS, MAX_GUIDES = 24, 8

TRANSFORM, UNCERTAINTY = "xfm.txt", "uncertainty.nii.gz"

SHARPER = 0.7
"""A guide's resolution across a scan's slices is at most this share of their spacing."""

_SHARP_ENOUGH = 1.5
"""Below this k, a scan serves as a guide without being enhanced first."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """One result to make. Without an `output` it is kept in memory, for the caller or for other tasks."""

    settings: Settings
    output: Path | None = None

    @property
    def inputs(self) -> tuple[Source, ...]:
        """The images that the result is made of. The first gives it its place and its name."""
        raise NotImplementedError

    @property
    def other_inputs(self) -> tuple[Source, ...]:
        """Images that only steer the result."""
        masks = {
            mask for source in self.inputs for mask in source.lesion_masks if self.settings.n4 is not False
        }
        return tuple(Source(mask, self.inputs[0].root) for mask in sorted(masks))

    @property
    def needs(self) -> tuple["Task", ...]:
        """The tasks whose work this one builds on."""
        return ()

    @property
    def subject(self) -> Path:
        """The file that messages about this task name."""
        return self.output or self.inputs[0].path

    @property
    def companions(self) -> list[str]:
        """The endings of the files that were asked for beside the image."""
        return []

    @property
    def plan(self) -> Plan:
        """The plan of the scan that sets the output's grid. It raises if the headers rule the task out."""
        raise NotImplementedError

    def require_feasible(self) -> None:
        """Raise whatever the headers show to be wrong."""
        _ = self.plan

    @property
    def has_bias_field(self) -> bool:
        return self.plan.bias != "skip"

    @property
    def output_bytes(self) -> int:
        """Before compression, as far as the headers tell."""
        return self.plan.output_bytes

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.plan.warnings

    def describe(self) -> str:
        return self.plan.describe()

    def lineage(self) -> list["Task"]:
        """All the tasks that this one builds on, each after its own needs, and then itself."""
        return list(dict.fromkeys([*(task for need in self.needs for task in need.lineage()), self]))


@dataclass(frozen=True, eq=False, kw_only=True)
class ScanTask(Task):
    """A task that gives the fine volume of one scan."""

    source: Source

    @property
    def inputs(self) -> tuple[Source, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(ScanTask):
    """A sharp scan, read for the tasks that need it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Enhance(ScanTask):
    """One thick-slice scan, brought to isotropic resolution."""

    @property
    def subject(self) -> Path:
        return self.source.path

    @property
    def companions(self) -> list[str]:
        roles = self.settings.method.networks if self.settings.save_checkpoints else {}
        endings = [f"{role}{echo}.safetensors" for echo in ("", "2")[: self.plan.echoes] for role in roles]
        return [*endings, UNCERTAINTY] if self.settings.save_uncertainty else endings

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.source, self.settings)


def volume_task(scan: Enhance) -> ScanTask:
    """How to get the fine volume of a guide: by this task if the scan is thick, and else by reading it."""
    scan.source.require_anatomical()
    spacing = Grid.of(scan.source.open()).spacing
    with suppress(UnsuitableScanError):
        if spacing.max() >= _SHARP_ENOUGH * spacing.min() and scan.plan:
            return scan
    return Load(source=scan.source, settings=scan.settings)


@dataclass(frozen=True, eq=False, kw_only=True)
class Guided(Task):
    """An enhanced scan, sharpened further by other scans of the same anatomy."""

    base: Enhance
    guides: tuple[ScanTask, ...]

    @classmethod
    def by(cls, base: Enhance, sources: Sequence[Source], output: Path | None = None) -> "Guided":
        """With guides that the user named."""
        guides = []
        for source in sources:
            with about(source.path):
                guides.append(volume_task(Enhance(source=source, settings=base.settings.for_a_guide())))
        return cls(base=base, guides=tuple(guides), settings=base.settings, output=output)

    @property
    def inputs(self) -> tuple[Source, ...]:
        return self.base.inputs

    @property
    def other_inputs(self) -> tuple[Source, ...]:
        return (*self.base.other_inputs, *(guide.source for guide in self.guides))

    @property
    def needs(self) -> tuple[Task, ...]:
        return (self.base, *self.guides)

    @property
    def companions(self) -> list[str]:
        numbers = range(1, len(self.guides) + 1) if self.settings.save_checkpoints else ()
        echoes = ("", "2")[: self.plan.echoes]
        return [*self.base.companions, *(f"Guide{n}{echo}.safetensors" for echo in echoes for n in numbers)]

    @property
    def plan(self) -> Plan:
        self.settings.require_guidable()
        if len(self.guides) > MAX_GUIDES:
            raise UsageError(f"a scan takes at most {MAX_GUIDES} guides, not {len(self.guides)}")
        with about(self.base.source.path):
            return self.base.plan

    def describe(self) -> str:
        return f"guided by {' and '.join(guide.source.path.name for guide in self.guides)}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Combine(Task):
    """Differently oriented stacks of one contrast, made into one volume.

    If the user `listed` them, the first leads and all must fit. Otherwise the stillest leads, and one
    that does not fit is left out.
    """

    stacks: tuple[Enhance, ...]
    listed: bool = True

    @property
    def inputs(self) -> tuple[Source, ...]:
        return tuple(stack.source for stack in self.stacks)

    @property
    def needs(self) -> tuple[Task, ...]:
        return self.stacks

    @cached_property
    def plan(self) -> Plan:
        if not 2 <= len(self.stacks) <= MAX_STACKS:
            raise UsageError(
                f"multi-view reconstruction takes 2 to {MAX_STACKS} stacks, not {len(self.stacks)}"
            )
        first, plans = self.inputs[0], []
        for stack in self.stacks:
            with about(stack.source.path):
                plans.append(stack.plan)
                nifti.require_one_volume(stack.source.open())
                if difference := contrast_difference(first, stack.source):
                    raise BadDataError(f"has another contrast than {first.path.name}: {difference}")
        return plans[0]

    def describe(self) -> str:
        return f"{len(self.stacks)} stacks: {', '.join(source.path.name for source in self.inputs)}"
