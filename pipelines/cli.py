"""The `curate` command."""

from typer import Typer

from curation.parallel import set_up_process
from pipelines.commands import curating, modelling, overall
from pipelines.console import run_politely

app = Typer(
    help="From drone frames labelled in LabelMe to a clean COCO data set and an anomaly detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (curating, modelling, overall):
    app.add_typer(part.app)


def main() -> None:
    set_up_process()
    run_politely(app)
