"""The derivative dataset: its description, and where each scan's files go."""

from pathlib import Path

from smore_bids.files import read_json, write_bytes, write_json
from smore_bids.jobs.job import Job
from smore_bids.scan.names import Name
from smore_bids.version import __version__

_IGNORED = ["logs", "*.safetensors", "*.html", "figures", "group_metrics.*"]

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
        "DatasetLinks": {**before.get("DatasetLinks", {}), "raw": root.resolve().as_uri()},
    }
    if description != before:
        write_json(path, description)
    for name, text in {".bidsignore": "\n".join(_IGNORED) + "\n", "README": _README}.items():
        if not (output / name).exists():
            write_bytes(output / name, text.encode())


def job_for(root: Path, output: Path, image: Path, modalities: tuple[str, ...] = ()) -> Job:
    """`modalities` are the suffixes that the user asked for by name."""
    relative, name = image.relative_to(root), Name.of(image)
    skip = name.obstacle
    if name.quantitative and name.suffix not in modalities:
        skip = skip or f"is a quantitative map; ask for it with --modalities {name.suffix}"
    return Job(
        source=image,
        output=output / relative.parent / f"{name.derivative}.nii.gz",
        uri=f"bids:raw:{relative.as_posix()}",
        root=root,
        status=output / "logs" / relative.parts[0] / f"{image.name}.json",
        skip=skip,
        figures=output / relative.parts[0] / "figures",
    )
