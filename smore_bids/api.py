"""The Python interface: a nibabel image in, a nibabel image and its provenance out."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import cast

from nibabel.spatialimages import SpatialImage

from smore_bids._support.json_value import Json
from smore_bids.errors import UsageError
from smore_bids.networks.device import choose_device
from smore_bids.pipeline.origin import file_hashes
from smore_bids.pipeline.provenance import Provenance
from smore_bids.pipeline.result import Result
from smore_bids.pipeline.run import Pipeline
from smore_bids.pipeline.task import Enhance, Guided
from smore_bids.scan.source import Source
from smore_bids.settings import Settings


def enhance(
    image: SpatialImage,
    settings: Settings | None = None,
    *,
    metadata: Mapping[str, Json] | None = None,
    guides: Sequence[SpatialImage] = (),
    progress: Callable[[float], object] = lambda _: None,
) -> Result:
    """Bring a thick-slice scan to isotropic resolution. Neither the image nor any file is changed.

    `metadata` is the content of the scan's BIDS sidecar, and `guides` are other scans of the same
    anatomy. `progress` is told each further share of the work that is done; the shares add up to 1.
    Bad input raises a `SmoreError`.
    """
    guides = list(guides) if isinstance(guides, list | tuple) else [cast(SpatialImage, guides)]
    for given in (image, *guides):
        if not isinstance(given, SpatialImage):
            raise UsageError(
                f"enhance takes nibabel images, not a {type(given).__name__}; pass nibabel.load(path)"
            )
    base = Enhance(source=Source.of_image(image, metadata), settings=settings or Settings())
    task = Guided.by(base, [Source.of_image(guide) for guide in guides]) if guides else base
    file_hashes(task.settings)  # a missing file should fail now, not after the work
    choose_device(task.settings.device)
    parts = sum(isinstance(each, Enhance | Guided) for each in task.lineage())
    result = Pipeline(progress=lambda _: nullcontext(lambda done: progress(done / parts))).run(task)
    return result.with_record(result.record.updated(Provenance(input_voxels_sha256=base.source.sha256)))
