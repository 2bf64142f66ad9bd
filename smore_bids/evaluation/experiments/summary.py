"""Tables, paired tests and figures from the trials' scores."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from smore_bids._support.files import write_bytes
from smore_bids._support.tables import Cell, grouped, tsv
from smore_bids.evaluation.experiments.trials import SYSTEMS, TRUTH
from smore_bids.evaluation.figures import box_plots, picture_grid, save_figure
from smore_bids.image.intensity import IntensityScale

Row = dict[str, Cell]
SCORES = {
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
    "s3_i": "S3, planes across i",
    "s3_j": "S3, planes across j",
    "s3_k": "S3, planes across k",
}
_COLOURS = dict(
    zip([*SYSTEMS, TRUTH], ["tab:blue", "gold", "tab:red", "tab:purple", "tab:green"], strict=True)
)


@dataclass(frozen=True, eq=False)
class Scored:
    """A finished trial. `scan` is its name within the folder, and `plane` its picture."""

    experiment: str
    scan: str
    k: float
    system: str
    scores: dict[str, float]
    plane: np.ndarray


def means(trials: Sequence[Scored]) -> list[Row]:
    return [
        {
            "experiment": experiment,
            "k": k,
            "system": system,
            "scans": len(group),
            **{score: float(np.mean([each.scores[score] for each in group])) for score in group[0].scores},
        }
        for (experiment, k, system), group in grouped(trials, lambda t: (t.experiment, t.k, t.system)).items()
    ]


def wilcoxon_tests(trials: Sequence[Scored]) -> list[Row]:
    """Two-sided signed-rank tests, paired by scan, for each pair of systems. The p values are uncorrected."""
    tests: list[Row] = []
    for (experiment, k), group in grouped(trials, lambda t: (t.experiment, t.k)).items():
        by_system = grouped((each for each in group if each.system != TRUTH), lambda t: t.system)
        for (before, after), score in itertools.product(itertools.combinations(by_system, 2), SCORES):
            pairs = zip(by_system[before], by_system[after], strict=True)
            differences = np.array([b.scores[score] - a.scores[score] for a, b in pairs])
            tests.append(
                {
                    "experiment": experiment,
                    "k": k,
                    "score": score,
                    "system": after,
                    "against": before,
                    "scans": len(differences),
                    "mean_difference": float(differences.mean()),
                    "p": float(stats.wilcoxon(differences).pvalue)
                    if np.count_nonzero(differences) > 1
                    else None,
                }
            )
    return tests


def write_summary(trials: Sequence[Scored], folder: Path) -> None:
    """An experiment's picture shows its first scan."""
    rows: list[Row] = [
        {"experiment": t.experiment, "scan": t.scan, "k": t.k, "system": t.system, **t.scores} for t in trials
    ]
    for name, table in {"scores": rows, "means": means(trials), "wilcoxon": wilcoxon_tests(trials)}.items():
        write_bytes(folder / f"{name}.tsv", tsv(table).encode())
    for experiment, group in grouped(trials, lambda t: t.experiment).items():
        panels: dict[str, dict[str, dict[float, list[float]]]] = {
            title: defaultdict(dict) for title in SCORES.values()
        }
        for (system, k), alike in grouped(group, lambda t: (t.system, t.k)).items():
            for score in SCORES.keys() & alike[0].scores.keys():
                panels[SCORES[score]][system][k] = [each.scores[score] for each in alike]
        save_figure(box_plots(panels, _COLOURS), folder / f"{experiment}_scores.png")
        first = [each for each in group if each.scan == group[0].scan]
        grid = [
            [(f"{each.system}, k = {k:g}", each.plane) for each in line]
            for k, line in grouped(first, lambda t: t.k).items()
        ]
        save_figure(
            picture_grid(grid, IntensityScale.of(first[-1].plane[None])),
            folder / f"{experiment}_pictures.png",
        )
