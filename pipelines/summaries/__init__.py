"""What each step tells the user. Records are matched by name, since most would load torch."""

from collections.abc import Callable, Iterator
from typing import Any

from pipelines.summaries import curating, modelling, splitting, workspace

_DESCRIBERS: dict[str, Callable[[Any], Iterator[str]]] = {
    "CrossCheck": curating.cross_check,
    "Demonstrated": modelling.demonstrated,
    "Extracted": curating.extracted,
    "Generated": modelling.generated,
    "Imported": curating.imported,
    "Plan": modelling.plan,
    "Predicted": modelling.predicted,
    "Screened": curating.screened,
    "Split": splitting.split,
    "Status": workspace.status,
    "ToLabel": curating.to_label,
    "Trained": modelling.trained,
}


def describe(summary: object) -> str:
    return "\n".join(_DESCRIBERS[type(summary).__name__](summary))
