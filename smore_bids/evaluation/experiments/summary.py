"""Tables, paired tests and figures from the trials' scores."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from smore_bids._support.files import write_bytes
from smore_bids._support.tables import tsv
from smore_bids.evaluation.experiments.trials import SYSTEMS, TRUTH
from smore_bids.evaluation.figures import box_plots, picture_grid, save_figure
from smore_bids.image.intensity import IntensityScale

Row = dict[str, Any]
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


def _grouped(rows: Sequence[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def means(rows: Sequence[Row]) -> list[Row]:
    return [
        {"experiment": experiment, "k": k, "system": system, "scans": len(group)}
        | {score: float(np.mean([row[score] for row in group])) for score in SCORES if score in group[0]}
        for (experiment, k, system), group in _grouped(rows, "experiment", "k", "system").items()
    ]


def wilcoxon_tests(rows: Sequence[Row]) -> list[Row]:
    """Two-sided signed-rank tests, paired by scan, for each pair of systems. The p values are uncorrected."""
    tests = []
    for (experiment, k), group in _grouped(rows, "experiment", "k").items():
        by_system = {
            system: trials for (system,), trials in _grouped(group, "system").items() if system != TRUTH
        }
        for (before, after), score in itertools.product(itertools.combinations(by_system, 2), SCORES):
            differences = np.array(
                [b[score] - a[score] for a, b in zip(by_system[before], by_system[after], strict=True)]
            )
            tests.append(
                {"experiment": experiment, "k": k, "score": score, "system": after, "against": before}
                | {"scans": len(differences), "mean_difference": float(differences.mean())}
                | {
                    "p": float(stats.wilcoxon(differences).pvalue)
                    if np.count_nonzero(differences) > 1
                    else None
                }
            )
    return tests


def write_summary(rows: Sequence[Row], planes: Sequence[np.ndarray], folder: Path) -> None:
    """`planes` has a picture for each row. An experiment's figure shows its first scan."""
    for name, table in {"scores": rows, "means": means(rows), "wilcoxon": wilcoxon_tests(rows)}.items():
        write_bytes(folder / f"{name}.tsv", tsv(table).encode())
    pictured = [row | {"plane": plane} for row, plane in zip(rows, planes, strict=True)]
    for (experiment,), group in _grouped(pictured, "experiment").items():
        panels: dict[str, dict[str, dict[float, list[float]]]] = {
            title: defaultdict(dict) for title in SCORES.values()
        }
        for ((system, k), trials), (score, title) in itertools.product(
            _grouped(group, "system", "k").items(), SCORES.items()
        ):
            if score in trials[0]:
                panels[title][system][k] = [trial[score] for trial in trials]
        save_figure(box_plots(panels, _COLOURS), folder / f"{experiment}_scores.png")
        first = [row for row in group if row["scan"] == group[0]["scan"]]
        grid = [
            [(f"{row['system']}, k = {k:g}", row["plane"]) for row in line]
            for (k,), line in _grouped(first, "k").items()
        ]
        save_figure(
            picture_grid(grid, IntensityScale.of(first[-1]["plane"][None])),
            folder / f"{experiment}_pictures.png",
        )
