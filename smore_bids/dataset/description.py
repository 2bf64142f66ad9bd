"""The derivative dataset: its description, and where each scan's files go."""

import os
from pathlib import Path

from smore_bids._support.files import read_json, write_bytes, write_json
from smore_bids.dataset.job import Job
from smore_bids.scan.source import Source
from smore_bids.version import __version__

_IGNORED = ["logs", "*.safetensors", "*.html", "figures", "*_biasfield.nii.gz", "group_metrics.*"]

_README = """\
Isotropic volumes made from thick-slice scans by smore-bids.

Detail finer than the acquired slices is an estimate by a neural network, not a measurement.
Each image's JSON sidecar names its source and records how it was made.

Method: Zhao et al. (2018), A Deep Learning Based Anti-aliasing Self Super-Resolution Algorithm
for MRI, MICCAI.
"""


def describe_dataset(root: Path, output: Path) -> None:
    """Write the top-level files. What the user added to them stays."""
    path = output / "dataset_description.json"
    before = read_json(path) if path.exists() else {}
    generator = {"Name": "smore-bids", "Version": __version__}
    generators = before.get("GeneratedBy", [])
    description = {
        "Name": "Isotropic volumes by smore-bids",
        "BIDSVersion": "1.10.1",
        "DatasetType": "derivative",
        **before,
        "GeneratedBy": generators if generator in generators else [generator, *generators],
        "DatasetLinks": {
            **before.get("DatasetLinks", {}),
            "raw": os.path.relpath(root.resolve(), output.resolve()),
        },
    }
    if description != before:
        write_json(path, description)
    for name, text in {".bidsignore": "\n".join(_IGNORED) + "\n", "README": _README}.items():
        if not (output / name).exists():
            write_bytes(output / name, text.encode())


def job_for(output: Path, source: Source) -> Job:
    assert source.root is not None
    relative = source.path.relative_to(source.root)
    return Job(
        source=source.path,
        output=output / relative.parent / f"{source.name.derivative}.nii.gz",
        uri=source.uri,
        root=source.root,
        status=output / "logs" / relative.parts[0] / f"{source.path.name}.json",
        skip=source.obstacle_in_name(),
        figures=output / relative.parts[0] / "figures",
        scan=source,
    )
