"""The Python interface: a nibabel image in, a nibabel image and its provenance out."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext

from nibabel.spatialimages import SpatialImage

from smore_bids._support.json_value import Json
from smore_bids.errors import UsageError
from smore_bids.networks.device import choose_device
from smore_bids.pipeline.origin import file_hashes
from smore_bids.pipeline.provenance import Provenance
from smore_bids.pipeline.result import Result
from smore_bids.pipeline.run import Pipeline
from smore_bids.pipeline.task import Enhance
from smore_bids.scan.source import Source
from smore_bids.settings import Settings


def enhance(
    image: SpatialImage,
    settings: Settings | None = None,
    *,
    metadata: Mapping[str, Json] | None = None,
    progress: Callable[[float], object] = lambda _: None,
) -> Result:
    """Bring a thick-slice scan to isotropic resolution. Neither the image nor any file is changed.

    `metadata` is the content of the scan's BIDS sidecar. `progress` is told each further share of
    the work that is done; the shares add up to 1. Bad input raises a `SmoreError`.
    """
    if not isinstance(image, SpatialImage):
        raise UsageError(
            f"enhance takes a nibabel image, not a {type(image).__name__}; pass nibabel.load(path)"
        )
    task = Enhance(source=Source.of_image(image, metadata), settings=settings or Settings())
    file_hashes(task.settings)  # a missing file should fail now, not after the work
    choose_device(task.settings.device)
    result = Pipeline(progress=lambda _: nullcontext(progress)).run(task)
    return result.with_record(result.record.updated(Provenance(input_voxels_sha256=task.source.sha256)))
