"""Makes a Typer command from a step's record of options."""

import functools
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from typer import Context, Typer

from cropscout.pipelines.cli.summaries import report
from cropscout.pipelines.console import track
from cropscout.pipelines.options.base import Options, StrPath

_TYPER_TYPES: dict[Any, Any] = {
    StrPath: Path,
    StrPath | None: Path | None,
    Sequence[str]: list[str],
    Sequence[StrPath]: list[Path],
}


def command_for(app: Typer, record: type[Options]) -> Callable[[Callable[..., None]], object]:
    """The function gets only the options that were typed, with the terminal's hooks."""
    parameters = [Parameter("context", Parameter.KEYWORD_ONLY, annotation=Context)]
    for each in signature(record).parameters.values():
        if get_origin(each.annotation) is Annotated:
            kind, details = get_args(each.annotation)
            annotation = Annotated[_TYPER_TYPES.get(kind, kind), details]  # type: ignore[valid-type]
            parameters.append(each.replace(kind=Parameter.KEYWORD_ONLY, annotation=annotation))

    def decorate(function: Callable[..., None]) -> object:
        @functools.wraps(function)
        def command(context: Context, **values: Any) -> None:
            sources: Any = {name: context.get_parameter_source(name) for name in values}
            given = {name: values[name] for name in values if sources[name].name != "DEFAULT"}
            function(**given, track=track, report=report)

        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return app.command()(command)

    return decorate
