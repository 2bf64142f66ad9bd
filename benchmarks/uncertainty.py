"""How well the uncertainty map ranks the true error, beside the local gradient. --fit finds its weights."""

import numpy as np
import torch
from common import CASES, Data, Parser, Table
from scipy import ndimage, stats

from smore_bids import enhance
from smore_bids.evaluation.cases import Case
from smore_bids.image.nifti import read_voxels
from smore_bids.methods.uncertainty import log_features
from smore_bids.pipeline.run import Pipeline
from smore_bids.pipeline.task import Enhance
from smore_bids.pipeline.working_scan import WorkingScan
from smore_bids.scan.source import Source


def fit(data: Data) -> None:
    """The maximum of the likelihood, for errors with a Laplace distribution."""
    rng, rows, errors = np.random.default_rng(0), [], []
    for path in data.some(sorted((data.folder / "pretrain").glob("*.nii.gz"))):
        image = data.volume(path.name.removesuffix(".nii.gz"))
        case = Case.of(image, k=rng.uniform(2.5, 6.5), noise=rng.choice([0, 0.01, 0.02]))
        settings = data.settings(preset="fast", steps=0, n4=False, slice_profile="gaussian")
        estimate = Pipeline().estimates(
            Enhance(source=Source.of_image(case.simulation.scan), settings=settings)
        )[0]
        scan, truth = WorkingScan.of(estimate, 0, torch.device("cpu")), np.moveaxis(case.truth, 2, 0)
        if truth.shape == scan.estimate.shape:  # it is not where the pixels were enlarged
            picked = tuple(rng.choice(np.argwhere(np.moveaxis(case.mask, 2, 0)), 20_000).T)
            rows.append(
                torch.stack(
                    [f.expand(truth.shape)[picked] for f in log_features(scan.estimate, scan.stack)], 1
                )
            )
            errors.append(np.abs(estimate.prepared.scale.normalise(truth) - estimate.volume)[picked])
    features, error = torch.cat(rows).double().numpy(), np.concatenate(errors)
    weights = np.linalg.lstsq(features, np.log(error + 1e-4), rcond=None)[0]
    for _ in range(30):
        weights += 0.7 * np.linalg.lstsq(features, error / np.exp(features @ weights) - 1, rcond=None)[0]
    print(f"WEIGHTS = {tuple(weights.round(3).tolist())}")


def ranks(data: Data, table: Table) -> None:
    """Spearman's correlation with the absolute error, and the share of the worst 5% in the top fifth."""
    for label, (name, options) in data.some(CASES.items()):
        case = Case.of(data.volume(name), **options)
        settings = data.settings(preset="fast", steps=0, n4=False, save_uncertainty=True)
        result = enhance(case.simulation.scan, settings, metadata=case.simulation.sidecar)
        voxels = read_voxels(result.image)
        error, own, gradient = (
            values[case.mask][::7]
            for values in (
                abs(voxels - case.truth),
                read_voxels(result.uncertainty),
                ndimage.gaussian_gradient_magnitude(voxels, 0.7),
            )
        )
        worst = error > np.percentile(error, 95)
        table.add(
            case=label,
            map_rho=stats.spearmanr(own, error)[0],
            gradient_rho=stats.spearmanr(gradient, error)[0],
            map_found=np.mean(own[worst] > np.percentile(own, 80)),
            gradient_found=np.mean(gradient[worst] > np.percentile(gradient, 80)),
            predicted_over_true=own.mean() / error.mean(),
        )


if __name__ == "__main__":
    options = Parser(__doc__)
    options.add_argument("--fit", action="store_true")
    given, data, table = options.parse()
    if given.fit:
        fit(data)
    else:
        ranks(data, table)
