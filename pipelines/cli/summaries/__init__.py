"""What each step tells the user. Records are matched by name, since most would load torch."""

from collections.abc import Callable, Iterator
from typing import Any

from cropscout.pipelines.cli.summaries import curate, predict, split, status, train
from cropscout.pipelines.console import is_follower, say

_DESCRIBERS: dict[str, Callable[[Any], Iterator[str]]] = {
    "CrossCheck": curate.cross_check,
    "Demonstrated": predict.demonstrated,
    "Evaluated": train.evaluated,
    "Exported": predict.exported,
    "ExportedDataset": split.exported_dataset,
    "Extracted": curate.extracted,
    "Generated": predict.generated,
    "Imported": curate.imported,
    "Estimate": train.estimate,
    "Predicted": predict.predicted,
    "Prescribed": predict.prescribed,
    "Pretrained": train.pretrained,
    "Screened": curate.screened,
    "Split": split.split,
    "Status": status.status,
    "Studied": train.studied,
    "ToLabel": curate.to_label,
    "Trained": train.trained,
    "Watching": predict.watching,
}


def describe(summary: object) -> str:
    return "\n".join(_DESCRIBERS[type(summary).__name__](summary))


def report(summary: object) -> None:
    if not is_follower():
        say(describe(summary))


def finish(summary: object, next_command: str) -> None:
    if not is_follower():
        say(f"{describe(summary)}\nNext: {next_command}")
