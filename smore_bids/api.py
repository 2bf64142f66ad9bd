"""The Python interface: a nibabel image in, a nibabel image and its provenance out."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from nibabel.spatialimages import SpatialImage

from smore_bids.errors import UsageError, about
from smore_bids.image import nifti
from smore_bids.networks.device import choose_device
from smore_bids.pipeline.finish import Result, finish
from smore_bids.pipeline.plan import make_plan
from smore_bids.pipeline.prepare import prepare
from smore_bids.pipeline.provenance import file_hashes
from smore_bids.pipeline.reconstruct import reconstruct
from smore_bids.scan.source import Source
from smore_bids.settings import Settings


def enhance(
    image: SpatialImage,
    settings: Settings | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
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
    settings, source = settings or Settings(), Source.of_image(image, metadata)
    file_hashes(settings)  # a missing file should fail now, not after the work
    choose_device(settings.device)
    with about(source.path):
        prepared = prepare(source, make_plan(source, settings))
        result = finish(prepared, reconstruct(prepared, progress))
    result.provenance["InputVoxelsSHA256"] = hashlib.sha256(nifti.read_volumes(image).tobytes()).hexdigest()
    return result
