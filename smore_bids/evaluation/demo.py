"""`smore demo`: a small simulated dataset, enhanced and scored against its known truth."""

from pathlib import Path

from smore_bids._support.files import read_json, require_free, write_json
from smore_bids.dataset.folders import require_output_folder
from smore_bids.dataset.planning import Request
from smore_bids.errors import OutputError
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.figures import picture_grid, save_figure
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.scoring import read_volume
from smore_bids.execution import participant
from smore_bids.image import nifti
from smore_bids.image.intensity import IntensityScale
from smore_bids.settings import Settings

_NAME, _K, _AXIS = "smore-bids demo", 4, 2


def demo_case() -> Case:
    return Case.of(head_phantom(contrast="T2w"), k=_K, axis=_AXIS, profile="bloch", noise=0.01)


def run_demo(folder: Path, settings: Settings) -> int:
    root, output = folder / "bids", folder / "derivatives"
    description = root / "dataset_description.json"
    if root.exists() and not (description.exists() and read_json(description).get("Name") == _NAME):
        raise OutputError(f"{root}: exists and is not the demo's; choose another folder")
    require_free([folder / "truth.nii.gz", folder / "comparison.png"], [], overwrite=root.exists())
    write_json(description, {"Name": _NAME, "BIDSVersion": "1.10.1", "DatasetType": "raw"})
    case = demo_case()
    simulation, scan = case.simulation, root / "sub-01/anat/sub-01_T2w.nii.gz"
    nifti.write_image(simulation.scan, scan)
    write_json(nifti.sidecar_of(scan), simulation.sidecar)
    nifti.write_image(simulation.truth, folder / "truth.nii.gz")
    require_output_folder(root, output)
    if status := participant.run(Request(root, output, settings=settings), "update"):
        return status
    result, _ = read_volume(output / "sub-01/anat/sub-01_desc-smore_T2w.nii.gz")
    panels = {
        f"Input, {_K} mm slices": nifti.read_voxels(simulation.scan).repeat(_K, _AXIS),
        "B-spline": case.baseline,
        f"smore-bids, {case.gain(result):+.1f} dB": result,
        "Truth": case.truth,
    }
    planes = [(title, volume[len(volume) * 4 // 9].T) for title, volume in panels.items()]
    save_figure(picture_grid([planes], IntensityScale.of(case.truth)), folder / "comparison.png")
    print(f"Gain over B-spline: {case.gain(result):+.2f} dB")
    print(f"Picture: {folder / 'comparison.png'}")
    return 0
