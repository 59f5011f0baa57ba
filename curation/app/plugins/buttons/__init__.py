"""A FiftyOne plugin: one-click buttons for decisions, above the grid and in the viewer."""

from typing import Any

from fiftyone import operators
from fiftyone.operators import types

from cropscout.curation.app import sync
from cropscout.curation.common.errors import UserError

# On a laptop, the grid's own row has no room and would hide them in a menu.
PLACES = {"grid": types.Places.HEADER_ACTIONS, "viewer": types.Places.SAMPLES_VIEWER_ACTIONS}


class Button(operators.Operator):  # type: ignore[misc]
    word: str
    place: str

    @property
    def config(self) -> Any:
        name = f"{self.word}_in_{self.place}"
        return operators.OperatorConfig(name, label=self.word.capitalize(), unlisted=True)

    def resolve_placement(self, ctx: Any) -> Any:
        if "decisions_file" not in ctx.dataset.info:  # predictions are only looked at
            return None
        icon = f"/assets/{self.word}.svg"
        button = types.Button(label=self.word.capitalize(), icon=icon, prompt=False)
        return types.Placement(PLACES[self.place], button)

    def execute(self, ctx: Any) -> None:
        try:
            ctx.ops.notify(self._apply(ctx))
        except (UserError, OSError) as error:
            ctx.ops.notify(f"Not saved: {error}", variant="error")
            return
        ctx.ops.clear_selected_samples()
        ctx.ops.reload_dataset()

    def _apply(self, ctx: Any) -> str:
        if self.word == "undo":
            names = sync.undo(ctx.dataset)
            return f"Undone for {_frames(len(names))}" if names else "There is no click to undo"
        ids = [ctx.current_sample] if self.place == "viewer" else ctx.selected
        if not ids:
            return "Select frames first"
        sync.click(ctx.dataset, self.word, ids)
        return f"Saved {self.word} for {_frames(len(ids))}"


def _frames(count: int) -> str:
    return f"{count} frame{'s' * (count != 1)}"


def register(plugin: Any) -> None:
    """An operator has one place, so each button is two."""
    for place in PLACES:
        for word in (*sync.WORDS, "undo"):
            plugin.register(type(f"{word}_in_{place}", (Button,), {"word": word, "place": place}))
