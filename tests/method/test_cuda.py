from dataclasses import replace

import numpy as np
import pytest
import torch

from smore_bids import Settings
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.phantom import head_phantom

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "options", [{"preset": "fast"}, {"preset": "fast", "from_scratch": True}, {"preset": "paper"}], ids=str
)
def test_cuda_repeats_itself_and_scores_like_the_cpu(options):
    case, settings = Case.of(head_phantom((48, 52, 48)), k=4), Settings(device="cuda", steps=30, **options)
    result = case.enhanced(settings)
    np.testing.assert_array_equal(case.enhanced(settings), result)
    assert case.gain(result) == pytest.approx(
        case.gain(case.enhanced(replace(settings, device="cpu"))), abs=0.7
    )
