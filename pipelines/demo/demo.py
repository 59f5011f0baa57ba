"""`curate demo`."""

from dataclasses import dataclass
from pathlib import Path

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.listing import list_folder
from cropscout.curation.common.outputs import Outputs
from cropscout.pipelines.demo import survey
from cropscout.pipelines.end_to_end import run
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import BackboneOptions, DemoOptions
from cropscout.pipelines.prediction.outputs import Predicted
from cropscout.pipelines.prediction.predict import predict
from cropscout.pipelines.training.train import Trained


@dataclass(frozen=True)
class Generated:
    folder: Path
    faults: dict[str, str]


@dataclass(frozen=True)
class Demonstrated:
    """`truth` says which frames of the new flight were given a weed."""

    trained: Trained
    predicted: Predicted
    truth: dict[str, bool]


@takes(DemoOptions)
def demo(options: DemoOptions) -> Demonstrated:
    """`run` and `predict` on a generated survey. Everything, the workspace too, goes in `out`."""
    folder = Path(options.out).expanduser()
    notice = folder / "GENERATED.txt"
    if any(folder.glob("[!.]*")) and not notice.exists():
        raise UserError(f"{folder} holds other files. Give the demo a new folder with --out.")
    with Outputs(folder).update() as update:
        update.path(notice.name).write_text(survey.NOTICE, encoding="utf-8")
        survey.generate_survey(update.folder / "survey")
        truth = survey.generate_flight(update.folder / "new-flight")
        update.roles |= dict.fromkeys(list_folder(update.folder).files, "frame")
    options.report(Generated(folder, survey.FAULTS))

    workspace = options.workspace or folder / "workspace"
    trained = run(
        folder / "survey",
        workspace,
        anomaly_labels=["*weed"],
        **options.given(BackboneOptions),
    )
    options.report(trained)
    predicted = predict(
        folder / "new-flight",
        folder / "predictions",
        workspace,
        run=trained.folder.resolve(),
        track=options.track,
    )
    return Demonstrated(trained, predicted, truth)
