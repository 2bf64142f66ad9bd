import re
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from smore_bids import enhance
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from tests.support import UNTUNED, voxels


def test_the_recipes_segment_a_result_and_take_it_to_a_template(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    head = head_phantom((48, 56, 48))
    nib.save(enhance(simulate(head, k=3).scan, UNTUNED).image, "iso.nii.gz")
    nib.save(nib.Nifti1Image(np.float32(voxels(head) > 50), head.affine), "brain.nii.gz")
    template = ndimage.shift(voxels(head), (2, -2, 1), order=0)
    nib.save(nib.Nifti1Image(template, head.affine), "template.nii.gz")
    page = (Path(__file__).parents[1] / "docs/after.md").read_text()
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, {})
    labels = voxels(nib.load("tissues_in_template.nii.gz"))
    assert np.mean(labels[template > 800] == 3) > 0.8
    assert np.mean(labels[(template > 100) & (template < 200)] == 1) > 0.8
