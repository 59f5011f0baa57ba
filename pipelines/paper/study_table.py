"""A study's table and plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cropscout.curation.common.tables import write_data_frame
from cropscout.model.metrics import FIGURES, Metrics
from cropscout.pipelines.store.runs import new_folder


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
    val, test = (
        pd.DataFrame(part, columns=FIGURES, dtype=float) for part in zip(*seeds, strict=True)
    )
    aurocs = [*val.auroc.agg(["mean", "std"]), *test.auroc.agg(["mean", "std"])]
    figures = [*aurocs, *test[list(Row._fields[5:-1])].mean()]
    return Row._make(
        [variant, *(None if pd.isna(each) else round(each, 4) for each in figures), note]
    )


def write_study(folder: Path, title: str, rows: Sequence[Row]) -> None:
    from matplotlib.figure import Figure  # slow to load

    table = pd.DataFrame(rows)
    figure = Figure(figsize=(8, 1.5 + 0.45 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(rows))
    for part, shift, marker in (("val", -0.12, "o"), ("test", 0.12, "s")):
        means, spreads = (table[f"{part}_{name}"].astype(float) for name in ("auroc", "spread"))
        axes.errorbar(means, places + shift, xerr=spreads.fillna(0), fmt=marker, label=part)
    names = [row.variant + (f"\n({row.note})" if row.note else "") for row in rows]
    axes.set_yticks(places, names, parse_math=False)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="AUROC")
    axes.grid(axis="x", alpha=0.3)
    figure.suptitle(title, fontsize=11)
    figure.legend(loc="outside right center")
    with new_folder(folder) as draft:
        write_data_frame(draft / "table.csv", table)
        figure.savefig(draft / "plot.png", dpi=110)
