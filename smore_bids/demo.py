"""`smore demo`: a small simulated dataset, enhanced and scored against its known truth."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from smore_bids.api import enhance
from smore_bids.bids.folders import require_output_folder
from smore_bids.bids.query import Selection
from smore_bids.errors import OutputError
from smore_bids.files import read_json, require_writable, write_bytes, write_json
from smore_bids.image import nifti
from smore_bids.jobs import participant
from smore_bids.quality.evaluation import read_volume
from smore_bids.quality.fidelity import object_mask, psnr, within_ends
from smore_bids.quality.phantom import head_phantom
from smore_bids.quality.simulation import simulate
from smore_bids.settings import Settings

_NAME, _K, _AXIS = "smore-bids demo", 4, 2


def run_demo(folder: Path, settings: Settings) -> int:
    root, output = folder / "bids", folder / "derivatives"
    description = root / "dataset_description.json"
    if root.exists() and not (description.exists() and read_json(description).get("Name") == _NAME):
        raise OutputError(f"{root}: exists and is not the demo's; choose another folder")
    require_writable(folder)
    write_json(description, {"Name": _NAME, "BIDSVersion": "1.10.1", "DatasetType": "raw"})
    case = simulate(head_phantom(contrast="T2w"), k=_K, axis=_AXIS, profile="bloch", noise=0.01)
    scan = root / "sub-01/anat/sub-01_T2w.nii.gz"
    nifti.write_image(case.scan, scan)
    write_json(nifti.sidecar_of(scan), case.sidecar)
    nifti.write_image(case.truth, folder / "truth.nii.gz")
    require_output_folder(root, output)
    if status := participant.run(root, output, Selection(), settings):
        return status
    truth = nifti.read_voxels(case.truth)
    result, _ = read_volume(output / "sub-01/anat/sub-01_desc-smore_T2w.nii.gz")
    baseline = nifti.read_voxels(enhance(case.scan, Settings(preset="bspline", n4=False, device="cpu")).image)
    mask = object_mask(truth) & within_ends(truth.shape, _AXIS, _K)
    before, after = psnr(baseline, truth, mask), psnr(result, truth, mask)
    panels = {
        f"Input, {_K} mm slices": nifti.read_voxels(case.scan).repeat(_K, _AXIS),
        f"B-spline, {before:.1f} dB": baseline,
        f"smore-bids, {after:.1f} dB": result,
        "Truth": truth,
    }
    _draw(panels, folder / "comparison.png")
    print(f"Gain over B-spline: {after - before:+.2f} dB (PSNR {before:.2f} to {after:.2f})")
    print(f"Picture: {folder / 'comparison.png'}")
    return 0


def _draw(panels: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(10, 2.5), layout="constrained")
    for axes, (title, volume) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(volume[len(volume) * 4 // 9].T, cmap="gray", origin="lower", vmin=0, vmax=1000)
        axes.set_title(title)
        axes.set_axis_off()
    write_bytes(path, lambda file: figure.savefig(file, format="png"))
