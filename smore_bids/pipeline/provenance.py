"""The sidecar: what was done to a scan, with what, and how well it went."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from smore_bids import weights
from smore_bids._support.files import sha256
from smore_bids.errors import UsageError
from smore_bids.pipeline.prepare import Prepared
from smore_bids.pipeline.record import Reconstruction
from smore_bids.pipeline.reference import read_reference
from smore_bids.settings import Settings
from smore_bids.version import __version__

SIDECAR_FORMAT = 1


@cache
def software_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "antspyx", "nibabel", "numpy", "scipy", "pybids")}
    return {"smore-bids": __version__, "python": platform.python_version(), **libraries}


def file_hashes(settings: Settings) -> dict[str, str]:
    """SHA-256 of each file besides the scan that shapes the result: weights, profile and reference."""
    names = [] if settings.from_scratch else [*settings.networks.values()]
    names += ["width"] * settings.estimates_profile
    files: dict[str, Path | None] = {name: weights.locate(name, settings.weights) for name in names}
    if settings.weights and settings.weights not in files.values():
        raise UsageError(f"{settings.weights}: holds no network that the preset {settings.preset} uses")
    if settings.reference:
        read_reference(settings.reference)
    files |= {"slice_profile_file": settings.slice_profile_file, "reference": settings.reference}
    return {name: sha256(path) for name, path in files.items() if path}


def provenance(
    prepared: Prepared, reconstruction: Reconstruction, finishing_seconds: float
) -> dict[str, Any]:
    plan, settings = prepared.plan, prepared.plan.settings
    recipe, hashes = settings.recipe, file_hashes(settings)
    seconds = {"Prepare": prepared.seconds, **reconstruction.seconds, "Finish": finishing_seconds}
    output_mm = [float(f"{size * plan.unit_mm:.6g}") for size in plan.output.spacing]
    return {
        "Description": "Thick-slice scan brought to isotropic resolution by smore-bids.",
        "SkullStripped": False,
        **plan.carried,
        "Resolution": " x ".join(f"{size:g}" for size in output_mm) + " mm",
        "SidecarFormat": SIDECAR_FORMAT,
        "Method": recipe.method,
        "AnisotropyFactor": round(plan.geometry.k, 4),
        "ThickAxis": plan.geometry.axis,
        "InputShape": list(plan.geometry.grid.shape),
        "InputVoxelSize": [float(f"{size * plan.unit_mm:.5g}") for size in plan.geometry.grid.spacing],
        "SliceProfile": reconstruction.choice.as_json(plan.spacing_mm),
        "BiasFieldCorrected": plan.bias == "correct",
        "BiasFieldRestored": plan.bias == "restore",
        "TrainingRotations": list(recipe.training_rotations if recipe.steps else ()),
        "TrainingFlips": "each patch axis, at random" if recipe.steps else "none",
        "InferenceRotations": list(recipe.inference_rotations),
        "InferenceFlips": [flips for flips, _ in reconstruction.variations],
        "InferenceZooms": [zoom for _, zoom in reconstruction.variations],
        "Checkpoints": {
            role: {
                "Pretrained": hashes.get(name),
                "FineTuned": hashlib.sha256(reconstruction.checkpoints[role]).hexdigest(),
            }
            for role, name in settings.networks.items()
        },
        "Quality": prepared.quality | reconstruction.quality,
        "Warnings": [*plan.warnings, *prepared.warnings, *reconstruction.warnings],
        "TrainingCurves": {
            name: [round(loss, 5) for loss in curve] for name, curve in reconstruction.curves.items()
        },
        "Settings": settings.as_json(),
        "FileSHA256": hashes,
        "Versions": software_versions(),
        "Device": reconstruction.device,
        "Timings": {
            name: round(value, 2) for name, value in (seconds | {"Total": sum(seconds.values())}).items()
        },
    }
