"""A study's table and plot."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from curation.tables import write_table
from model.metrics import Metrics
from pipelines.runs import new_folder


class Tried(NamedTuple):
    val: Metrics
    test: Metrics


class Row(NamedTuple):
    """Means over the seeds, and `spread` is their standard deviation. Choose by `val_auroc`."""

    variant: str
    val_auroc: float | None
    val_spread: float | None
    test_auroc: float | None
    test_spread: float | None
    sensitivity: float | None
    specificity: float | None
    accuracy: float | None
    f1: float | None
    note: str


def summarise(variant: str, seeds: Sequence[Tried], note: str) -> Row:
    def figures(part: str, name: str) -> tuple[float | None, float | None]:
        found = [
            value for each in seeds if (value := getattr(getattr(each, part), name)) is not None
        ]
        mean = round(fmean(found), 4) if found else None
        return mean, round(stdev(found), 4) if len(found) > 1 else None

    on_test = {name: figures("test", name)[0] for name in Row._fields[5:-1]}
    return Row(variant, *figures("val", "auroc"), *figures("test", "auroc"), **on_test, note=note)


def write_study(folder: Path, title: str, rows: Sequence[Row]) -> None:
    from matplotlib.figure import Figure  # slow to load

    figure = Figure(figsize=(8, 1.5 + 0.45 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(rows))
    for part, shift, marker in (("val", -0.12, "o"), ("test", 0.12, "s")):
        means, spreads = (
            np.array([getattr(row, f"{part}_{name}") for row in rows], float)
            for name in ("auroc", "spread")
        )
        axes.errorbar(means, places + shift, xerr=np.nan_to_num(spreads), fmt=marker, label=part)
    names = [row.variant + (f"\n({row.note})" if row.note else "") for row in rows]
    axes.set_yticks(places, names, parse_math=False)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="AUROC")
    axes.grid(axis="x", alpha=0.3)
    figure.suptitle(title, fontsize=11)
    figure.legend(loc="outside right center")
    with new_folder(folder) as draft:
        write_table(draft / "table.csv", Row._fields, rows)
        figure.savefig(draft / "plot.png", dpi=110)
