"""What N4 does to large lesions: spheres of 30 and 140 ml in three heads, and a real glioblastoma.

Contrast is against the mirrored region of the other hemisphere, as a share of the input's. The rows
"smooth field" give the share of an added field that --n4 removes.
"""

from collections.abc import Iterator

import nibabel as nib
import numpy as np
from common import Data, Parser
from scipy import ndimage

from smore_bids import Settings, enhance
from smore_bids.evaluation.fidelity import object_mask
from smore_bids.evaluation.simulation import simulate

HEADS = {"ms19_FLAIR": 10, "clinical_T2w": 10, "seg3d_T1w": 25}
"""How far above the centre of each volume the lesion lies, in voxels."""


def lesions(data: Data) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name, height in data.some(HEADS.items()):
        head = np.asarray(data.volume(name).dataobj)
        x, y, z = np.meshgrid(*(np.arange(n) - (n - 1) / 2 for n in head.shape), indexing="ij", sparse=True)
        distance = np.sqrt((x + 32) ** 2 + (y + 5) ** 2 + (z - height) ** 2)
        for millilitres in data.some((30, 140)):
            radius = (750 * millilitres / np.pi) ** (1 / 3)
            for gain in data.some((1.6, 0.6)):
                lesion = 1 + (gain - 1) * np.clip((radius - distance) / 6 + 0.5, 0, 1)
                yield f"{name}, {millilitres} ml, x{gain}", head * lesion, distance < 0.7 * radius
    labels = np.asarray(data.volume("upenn00003/lesions").dataobj)
    for name in data.some(("T1w", "T1wGd", "T2w")):
        yield f"glioblastoma {name}", np.asarray(data.volume(f"upenn00003/{name}").dataobj), labels > 0


def enhanced(truth: np.ndarray, settings: Settings) -> np.ndarray:
    scan = simulate(nib.Nifti1Image(np.float32(truth[..., : truth.shape[2] // 4 * 4]), np.eye(4)), k=4).scan
    return np.asarray(enhance(scan, settings).image.dataobj)


if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--preset", default="fast")
    given, data, table = options.parse()
    for label, truth, lesion in data.some(lesions(data)):
        results = {
            n4: enhanced(truth, data.settings(preset=given.preset, n4=n4)) for n4 in (False, None, True)
        }
        inside = lesion[..., : results[False].shape[2]]
        mirrored = inside[::-1] & ~inside & (results[False] > 0)
        contrast = {n4: np.median(v[inside]) / np.median(v[mirrored]) - 1 for n4, v in results.items()}
        table.add(
            case=label,
            contrast=float(contrast[False]),
            default=float(contrast[None] / contrast[False]),
            n4=float(contrast[True] / contrast[False]),
        )
    for name in data.some(HEADS):
        head = np.asarray(data.volume(name).dataobj)
        head = head[..., : head.shape[2] // 4 * 4]
        x, y, z = np.meshgrid(*(np.linspace(-1, 1, n) for n in head.shape), indexing="ij", sparse=True)
        field = 0.2 * x + 0.15 * (x**2 + y**2 + z**2) + 0.1 * np.sin(2 * y) * z
        plain, shaded = (
            enhanced(head * gain, Settings(preset="bspline", n4=True)) for gain in (1, np.exp(field))
        )
        tissue = ndimage.binary_erosion(object_mask(head)) & (np.minimum(plain, shaded) > 0.05 * head.max())
        removed = 1 - np.log(shaded[tissue] / plain[tissue]).std() / field[tissue].std()
        table.add(case=f"{name}, smooth field", contrast=None, default=None, n4=float(removed))
