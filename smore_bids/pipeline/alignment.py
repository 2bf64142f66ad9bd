"""The scans of a session or a participant, rigidly registered on one grid."""

from collections.abc import Sequence

import nibabel as nib
import numpy as np
from scipy import ndimage

from smore_bids.errors import SmoreError
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.intensity import fill_missing, foreground
from smore_bids.image.resampling import resample, resample_nearest
from smore_bids.image.space import Space
from smore_bids.pipeline.copy_tasks import Align
from smore_bids.pipeline.estimate import Estimate
from smore_bids.pipeline.fit import Stages
from smore_bids.pipeline.preparer import Preparer
from smore_bids.pipeline.provenance import AlignmentRecord, Provenance
from smore_bids.pipeline.registration import RegistrationError, Target, degrees_and_distance, register
from smore_bids.pipeline.result import Result, describe_copy, enhanced_result, output_image
from smore_bids.pipeline.task import TRANSFORM
from smore_bids.pipeline.volume import Volume, read_volume
from smore_bids.pipeline.working_scan import WorkingScan
from smore_bids.scan.source import Source

_MARGIN = 0.02
"""The room that is left for motion around an object beyond the reference, as a share of its size."""


def common_grid(task: Align) -> Grid:
    """The reference's axes and field of view, widened to hold all that any of the scans shows.

    The headers say where the reference's own session lies. A scan of another one is centred on it.
    """
    reference, grid = task.reference.source, task.reference_grid
    centre = _object_points(reference).mean(0)
    low, high = np.zeros(3), np.array(grid.shape) - 1.0
    for source in task.members:
        try:
            points = _object_points(source)
        except SmoreError:  # that scan's own task reports it
            continue
        if source.path.parent != reference.path.parent:
            points += centre - points.mean(0)
        at = nib.affines.apply_affine(np.linalg.inv(grid.affine), points)
        room = _MARGIN * np.ptp(at, axis=0) * (source.path != reference.path)
        low, high = np.minimum(low, np.rint(at.min(0) - room)), np.maximum(high, np.rint(at.max(0) + room))
    return grid.cropped(tuple(map(slice, low, high + 1))).require_within_limit()


def _object_points(source: Source) -> np.ndarray:
    """The world positions of a regular sample of its tissue."""
    volume = read_volume(source)
    steps = np.maximum(np.array(volume.grid.shape) // 96, 1)
    tissue = foreground(volume.signal[:: steps[0], :: steps[1], :: steps[2]])
    solid = ndimage.binary_opening(tissue, np.ones((2, 2, 2)))
    return nib.affines.apply_affine(volume.grid.affine, np.argwhere(solid if solid.any() else tissue) * steps)


def find_alignment(
    task: Align, scan: Estimate | Volume, reference: Volume, preparer: Preparer
) -> AlignmentRecord:
    """The reference is moved onto the scan's own slices, which are what was measured of it."""
    record = AlignmentRecord(reference=task.reference.source.uri, motion=np.eye(4).tolist())
    if task.inputs[0].path == task.reference.source.path:
        return record
    stage = Stages(task.settings, {})
    with stage("Register"):
        pixel = 0.85 * reference.acquired.spacing.min()
        target = (
            WorkingScan.of(scan, pixel, stage.device).target
            if isinstance(scan, Estimate)
            else Target.of(scan, stage.device)
        )
        try:
            found = register(target, reference, preparer, task.settings.seed)
        except RegistrationError as error:
            raise RegistrationError(
                f"cannot be registered to {task.reference.source.path.name}: {error}"
            ) from None
    motion = np.linalg.inv(found.motion)
    degrees, distance = degrees_and_distance(motion, reference.grid)
    return record.updated(
        AlignmentRecord(
            motion=motion.round(6).tolist(),
            rotation_degrees=round(degrees, 2),
            displacement=round(distance * task.space.unit_mm, 2),
            agreement=round(found.placement.explained, 3),
        )
    )


def aligned(task: Align, echoes: Sequence[Estimate], alignment: AlignmentRecord, grid: Grid) -> Result:
    """One resampling: of the estimate of a thick scan, or with no `echoes` of a sharp scan's own voxels."""
    source, seen = task.inputs[0], grid.after(np.array(alignment.motion))
    if echoes:
        own = enhanced_result(echoes, seen)
        voxels, record = np.asarray(own.image.dataobj), own.record
    else:
        voxels, record = _resampled(source, seen), Provenance(method="resampled", bias_field_corrected=False)
    described = describe_copy(source, grid, task.space, task.settings, task.reference.source.uri)
    record = record.updated(
        described,
        Provenance(
            description=f"Rigidly registered to its {task.scope}'s sharpest scan by smore-bids.",
            alignment=alignment,
        ),
    )
    files = {TRANSFORM: itk_transform(np.array(alignment.motion), task.space)}
    return Result(output_image(voxels, grid, task.space, task.settings), record, files=files)


def _resampled(source: Source, grid: Grid) -> np.ndarray:
    """Its zeros stay zeros, and a magnitude image does not ring below zero."""
    own, volumes = Grid.of(source.open()), []
    for voxels in np.moveaxis(nifti.read_volumes(source.open()), 3, 0):
        fill_missing(voxels)
        moved = resample(voxels, own, grid).clip(0 if voxels.min() >= 0 else -np.inf)
        volumes.append(moved * resample_nearest(ndimage.maximum_filter(voxels != 0, 3), own, grid))
    return volumes[0] if len(volumes) == 1 else np.stack(volumes, -1)


def itk_transform(motion: np.ndarray, space: Space) -> bytes:
    """ITK's text form of a motion. ITK's world has its first two axes reversed, and is in mm."""
    to_itk = np.diag([-space.unit_mm, -space.unit_mm, space.unit_mm, 1])
    matrix, offset = nib.affines.to_matvec(to_itk @ motion @ np.linalg.inv(to_itk))
    lines = [
        "#Insight Transform File V1.0",
        "#Transform 0",
        "Transform: AffineTransform_double_3_3",
        "Parameters: " + " ".join(f"{value:.9g}" for value in (*matrix.ravel(), *offset)),
        "FixedParameters: 0 0 0",
    ]
    return "\n".join([*lines, ""]).encode()
