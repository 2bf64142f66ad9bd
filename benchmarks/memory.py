"""Peak memory of one run over few and over many small scans. It should not grow with their number."""

from pathlib import Path
from tempfile import TemporaryDirectory

from common import Parser, column
from timing import SMORE_BIDS, measure

from smore_bids._support.files import write_json
from smore_bids.evaluation.simulation import simulate
from smore_bids.image.nifti import write_image

if __name__ == "__main__":
    given, data, table = Parser(__doc__).parse()
    scan = simulate(column(data.volume("clinical_T2w"), 40), k=6).scan
    for count in (1,) if data.tiny else (20, 200):
        with TemporaryDirectory() as folder:
            root = Path(folder, "bids")
            write_json(root / "dataset_description.json", {"Name": "memory", "BIDSVersion": "1.10.1"})
            for number in range(count):
                write_image(scan, root / f"sub-{number}/anat/sub-{number}_T2w.nii.gz")
            cost = measure(SMORE_BIDS, root, Path(folder, "out"), "participant", "--preset", "fast")
            table.add(scans=count, seconds=cost.seconds, gigabytes=cost.gigabytes)
