"""A task's result: the user's image, its provenance, and the files that go beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import nibabel as nib
import numpy as np
from pydantic import JsonValue

from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.space import Space
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.origin import file_hashes, software_versions
from smore_bids.pipeline.plan import Plan
from smore_bids.pipeline.provenance import SIDECAR_FORMAT, Provenance
from smore_bids.settings import Settings

BIAS_FIELD = "biasfield.nii.gz"


@dataclass(frozen=True, eq=False)
class Result:
    """The isotropic image and what is known about it.

    `bias_field` is N4's field on a coarse grid. `checkpoints` holds the content of each fine-tuned
    network's safetensors file, by role. `record` is the typed form of `provenance`.
    """

    image: nib.Nifti1Image
    record: Provenance
    bias_field: nib.Nifti1Image | None = None
    checkpoints: dict[str, bytes] = field(default_factory=dict)

    @cached_property
    def provenance(self) -> dict[str, JsonValue]:
        """The content of the sidecar."""
        return self.record.as_json()

    def with_record(self, record: Provenance) -> "Result":
        return replace(self, record=record)

    def companions(self, settings: Settings) -> dict[str, bytes | nib.Nifti1Image]:
        """The files to save beside the image, by the endings of their names."""
        files: dict[str, bytes | nib.Nifti1Image] = {BIAS_FIELD: self.bias_field} if self.bias_field else {}
        if settings.save_checkpoints:
            files |= {f"{role}.safetensors": content for role, content in self.checkpoints.items()}
        return files


def enhanced_result(echoes: Sequence[Estimate]) -> Result:
    """One scan's estimate on its planned grid. A second echo becomes a second volume."""
    first, plan = echoes[0], echoes[0].prepared.plan
    volumes, checkpoints = [echo.render(plan.output) for echo in echoes], dict(first.checkpoints)
    record = describe(plan, "Thick-slice scan brought to isotropic resolution by smore-bids.").updated(
        first.record, first.procedure
    )
    for second in echoes[1:]:
        checkpoints |= {f"{role}2": content for role, content in second.checkpoints.items()}
        own = [f"Second echo: {text}" for text in second.record.warnings if text not in record.warnings]
        record = record.updated(Provenance(second_echo=second.record, warnings=[*record.warnings, *own]))
    bias = first.prepared.field
    return Result(
        output_image(
            volumes[0] if len(volumes) == 1 else np.stack(volumes, -1), plan.output, plan.space, plan.settings
        ),
        record,
        plan.space.image(np.exp(bias.log_field), bias.grid.affine) if bias else None,
        checkpoints,
    )


def output_image(voxels: np.ndarray, grid: Grid, space: Space, settings: Settings) -> nib.Nifti1Image:
    image = space.image(voxels, grid.affine)
    if settings.output_dtype == "int16":
        return nifti.Int16Image(voxels, image.affine, image.header, dtype=np.int16)
    return image


def describe(plan: Plan, description: str) -> Provenance:
    """The part of a sidecar that the plan alone decides."""
    return Provenance.model_validate({"SkullStripped": False, **plan.carried}).updated(
        Provenance(
            description=description,
            sidecar_format=SIDECAR_FORMAT,
            resolution=" x ".join(f"{size * plan.unit_mm:.6g}" for size in plan.output.spacing) + " mm",
            bias_field_corrected=plan.bias == "correct",
            bias_field_restored=plan.bias == "restore",
            settings=plan.settings.as_json(),
            file_sha256=file_hashes(plan.settings),
            versions=software_versions(),
        )
    )
