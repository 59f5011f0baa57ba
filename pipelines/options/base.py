"""What the records of all steps share. A field without an `option` is for Python alone."""

import functools
import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, ParamSpec, Self, TypeVar, get_args, get_origin

from typer import Option

from cropscout.curation.common.parallel import Track, untracked

StrPath = str | os.PathLike[str]


WORKSPACE = "workspace"


def option(text: str, metavar: str | None = None, default: str | bool = True, **more: Any) -> Any:
    """`default` says in words what happens without the option."""
    return Option(*more.pop("names", ()), help=text, metavar=metavar, show_default=default, **more)


WorkspaceFolder = Annotated[
    StrPath,
    option("The workspace folder.", "DIR", names=["--workspace", "-w"], envvar="CURATE_WORKSPACE"),
]


SecondView = Annotated[
    StrPath | None,
    option("A second camera or band, paired by relative path.", "DIR", "one camera"),
]


Port = Annotated[
    int | None, option("The App's port.", "N", "5151, or a free one", min=1, max=65535)
]


@dataclass(frozen=True, kw_only=True)
class Options:
    """`track` may show the progress, and `report` is given each summary that comes before the last.

    `named` are the options that the caller gave, as against those that have their defaults.
    """

    track: Track = untracked
    report: Callable[[object], None] = lambda summary: None
    named: frozenset[str] = field(default=frozenset(), init=False)

    @classmethod
    def of(cls, **given: Any) -> Self:
        options = cls(**given)
        object.__setattr__(options, "named", frozenset(given))
        return options

    def over(self, remembered: Mapping[str, Any]) -> Self:
        """With the remembered value of each option that was not named."""
        merged = replace(self, **{k: v for k, v in remembered.items() if k not in self.named})
        object.__setattr__(merged, "named", self.named)
        return merged

    def as_typed(self, names: Collection[str]) -> list[str]:
        """Those of these options that differ from their defaults, as a command line has them."""
        words = []
        for each in (each for each in fields(self) if each.name in names):
            value, details = getattr(self, each.name), get_args(each.type)[1]
            flag = details.default if isinstance(details.default, str) else None
            flag = flag or f"--{'no-' * (value is False)}{each.name.replace('_', '-')}"
            for one in value if _is_list(each.type) else [value] * (value != each.default):
                text = f"{one:g}" if isinstance(one, float) else str(one)
                words += [flag] if isinstance(one, bool) else [flag, text]
        return words

    def given(self, record: type["Options"]) -> dict[str, Any]:
        """The named options that `record` has too."""
        names = (each.name for each in fields(record) if each.name in self.named)
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class ForgetOption(Options):
    forget_rules: Annotated[
        bool,
        option("Use only the options given now, and not last time's.", names=["--forget-rules"]),
    ] = False


@dataclass(frozen=True, kw_only=True)
class SeedOption(Options):
    seed: Annotated[int, option("Seed of every random choice.", "N", min=0, max=2**32 - 1)] = 0


@dataclass(frozen=True)
class StatusOptions(Options):
    workspace: WorkspaceFolder = WORKSPACE


P = ParamSpec("P")


Record = TypeVar("Record", bound=Options)


Result = TypeVar("Result")


def takes(
    record: Callable[P, Record],
) -> Callable[[Callable[[Record], Result]], Callable[P, Result]]:
    """Let a function of one record be called with that record's fields.

    None or an empty list is an option not given. A lone string or path is a list of one.
    """
    signature = inspect.signature(record)
    lists = {name for name, each in signature.parameters.items() if _is_list(each.annotation)}

    def decorate(step: Callable[[Record], Result]) -> Callable[P, Result]:
        @functools.wraps(step)
        def call(*args: P.args, **kwargs: P.kwargs) -> Result:
            given = {}
            for name, value in signature.bind(*args, **kwargs).arguments.items():
                if name in lists and value is not None:
                    value = [value] if isinstance(value, str | os.PathLike) else list(value)
                optional = signature.parameters[name].default is not inspect.Parameter.empty
                if not optional or (value is not None and value != []):
                    given[name] = value
            return step(record.of(**given))  # type: ignore[attr-defined]

        call.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[
                each.replace(annotation=plain_type(each.annotation))
                for each in signature.parameters.values()
            ],
            return_annotation=inspect.signature(step).return_annotation,
        )
        return call

    return decorate


def plain_type(annotation: Any) -> Any:
    """Without what the command line adds to it."""
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _is_list(annotation: Any) -> bool:
    return get_origin(plain_type(annotation)) is Sequence
