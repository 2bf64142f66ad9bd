"""Figures that compare methods."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from smore_bids._support.files import write_bytes
from smore_bids.image.intensity import IntensityScale


def save_figure(figure: Figure, path: Path) -> None:
    write_bytes(path, lambda file: figure.savefig(file, format="png"))


def picture_grid(rows: Sequence[Sequence[tuple[str, np.ndarray]]], window: IntensityScale) -> Figure:
    """Rows of titled planes, all in one intensity window."""
    figure = Figure(figsize=(2.6 * len(rows[0]), 2.5 * len(rows)), layout="constrained")
    for line, row in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
        for axes, (title, plane) in zip(line, row, strict=True):
            axes.imshow(
                window.normalise(plane),
                cmap="gray",
                origin="lower",
                vmin=0,
                vmax=1.05,
                interpolation="nearest",
            )
            axes.set_title(title, parse_math=False)
            axes.set_axis_off()
    return figure


def box_plots(
    panels: Mapping[str, Mapping[str, Mapping[float, Sequence[float]]]], colours: Mapping[str, str]
) -> Figure:
    """A panel for each score. In it, a group for each k, with a box for each system."""
    figure = Figure(figsize=(3.8 * len(panels), 3.6), layout="constrained")
    for axes, (score, systems) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        ks = sorted({k for values in systems.values() for k in values})
        for place, (system, values) in enumerate(systems.items()):
            axes.boxplot(
                [values[k] for k in ks],
                positions=np.arange(len(ks)) + (place - (len(systems) - 1) / 2) * 0.16,
                widths=0.14,
                patch_artist=True,
                boxprops={"facecolor": colours[system]},
                medianprops={"color": "black"},
                label=system,
            )
        axes.set_xticks(range(len(ks)), [f"k = {k:g}" for k in ks])
        axes.set_title(score)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(colours))
    return figure
