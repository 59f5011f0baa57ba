"""What each step tells the user. Records are matched by name, since most would load torch."""

from collections.abc import Callable, Iterator
from typing import Any

from pipelines.console import is_follower, say
from pipelines.summaries import curating, modelling, predicting, splitting, workspace

_DESCRIBERS: dict[str, Callable[[Any], Iterator[str]]] = {
    "CrossCheck": curating.cross_check,
    "Demonstrated": predicting.demonstrated,
    "Evaluated": modelling.evaluated,
    "Exported": predicting.exported,
    "Extracted": curating.extracted,
    "Generated": predicting.generated,
    "Imported": curating.imported,
    "Plan": modelling.plan,
    "Predicted": predicting.predicted,
    "Pretrained": modelling.pretrained,
    "Screened": curating.screened,
    "Split": splitting.split,
    "Status": workspace.status,
    "Studied": modelling.studied,
    "ToLabel": curating.to_label,
    "Trained": modelling.trained,
    "Watching": predicting.watching,
}


def describe(summary: object) -> str:
    return "\n".join(_DESCRIBERS[type(summary).__name__](summary))


def report(summary: object) -> None:
    if not is_follower():
        say(describe(summary))


def finish(summary: object, next_command: str) -> None:
    if not is_follower():
        say(f"{describe(summary)}\nNext: {next_command}")
