"""A task's result: the user's image, its provenance, and the files that go beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import nibabel as nib
import numpy as np
from pydantic import JsonValue

from smore_bids._support.json_value import Json
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.space import Space
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.origin import file_hashes, software_versions
from smore_bids.pipeline.plan import Plan
from smore_bids.pipeline.provenance import SIDECAR_FORMAT, Provenance
from smore_bids.pipeline.task import UNCERTAINTY
from smore_bids.scan.source import Source
from smore_bids.settings import Settings

BIAS_FIELD = "biasfield.nii.gz"


@dataclass(frozen=True, eq=False)
class Result:
    """The isotropic image and what is known about it.

    `bias_field` is N4's field on a coarse grid. `checkpoints` holds the content of each fine-tuned
    network's safetensors file, by role. `record` is the typed form of `provenance`. `uncertainty` is
    each voxel's expected error, if that was asked for, and `files` are any others, by their endings.
    """

    image: nib.Nifti1Image
    record: Provenance
    bias_field: nib.Nifti1Image | None = None
    checkpoints: dict[str, bytes] = field(default_factory=dict)
    uncertainty: nib.Nifti1Image | None = None
    files: dict[str, bytes] = field(default_factory=dict)

    @cached_property
    def provenance(self) -> dict[str, JsonValue]:
        """The content of the sidecar."""
        return self.record.as_json()

    def with_record(self, record: Provenance) -> "Result":
        return replace(self, record=record)

    def companions(self, settings: Settings) -> dict[str, bytes | nib.Nifti1Image]:
        """The files to save beside the image, by the endings of their names."""
        images = {BIAS_FIELD: self.bias_field, UNCERTAINTY: self.uncertainty}
        files: dict[str, bytes | nib.Nifti1Image] = {**self.files}
        files |= {ending: image for ending, image in images.items() if image}
        if settings.save_checkpoints:
            files |= {f"{role}.safetensors": content for role, content in self.checkpoints.items()}
        return files


def enhanced_result(echoes: Sequence[Estimate], grid: Grid | None = None) -> Result:
    """One scan's estimate on its planned grid, or on another. A second echo becomes a second volume."""
    first, plan = echoes[0], echoes[0].prepared.plan
    guessed = plan.settings.save_uncertainty and not grid
    grid = grid or plan.output
    volumes, checkpoints = [echo.render(grid) for echo in echoes], dict(first.checkpoints)
    record = describe(plan, "Thick-slice scan brought to isotropic resolution by smore-bids.").updated(
        first.record, first.procedure
    )
    for second in echoes[1:]:
        checkpoints |= {f"{role}2": content for role, content in second.checkpoints.items()}
        own = [f"Second echo: {text}" for text in second.record.warnings if text not in record.warnings]
        record = record.updated(Provenance(second_echo=second.record, warnings=[*record.warnings, *own]))
    bias = first.prepared.field

    def image(volumes: list[np.ndarray]) -> nib.Nifti1Image:
        return output_image(
            volumes[0] if len(volumes) == 1 else np.stack(volumes, -1), grid, plan.space, plan.settings
        )

    return Result(
        image(volumes),
        record,
        plan.space.image(np.exp(bias.log_field), bias.grid.affine) if bias else None,
        checkpoints,
        image([echo.render_error(grid) for echo in echoes]) if guessed else None,
    )


def output_image(voxels: np.ndarray, grid: Grid, space: Space, settings: Settings) -> nib.Nifti1Image:
    image = space.image(voxels, grid.affine)
    if settings.output_dtype == "int16":
        return nifti.Int16Image(voxels, image.affine, image.header, dtype=np.int16)
    return image


def describe(plan: Plan, description: str) -> Provenance:
    """The part of a sidecar that the plan alone decides."""
    return _described(plan.carried, plan.output, plan.space, plan.settings).updated(
        Provenance(
            description=description,
            bias_field_corrected=plan.bias == "correct",
            bias_field_restored=plan.bias == "restore",
        )
    )


def describe_copy(
    source: Source, grid: Grid, space: Space, settings: Settings, reference: str | None
) -> Provenance:
    """The part of a sidecar that says where an image was put."""
    return _described(source.metadata.carried() | {"SpatialReference": reference}, grid, space, settings)


def _described(carried: Mapping[str, Json], grid: Grid, space: Space, settings: Settings) -> Provenance:
    return Provenance.model_validate({"SkullStripped": False, **carried}).updated(
        Provenance(
            sidecar_format=SIDECAR_FORMAT,
            resolution=" x ".join(f"{size * space.unit_mm:.6g}" for size in grid.spacing) + " mm",
            settings=settings.as_json(),
            file_sha256=file_hashes(settings),
            versions=software_versions(),
        )
    )
