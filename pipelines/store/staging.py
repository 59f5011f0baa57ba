"""Replaces coco.json and decisions.csv together.

Rows move with renamed frames. Were they moved without coco.json, the next import would move them
again, and in a renumbered flight each would land on another frame.
"""

from pathlib import Path

from cropscout.curation.coco import Coco
from cropscout.curation.labels.decisions import Decisions, write_decisions
from cropscout.pipelines.store.workspace import Workspace


def replace_together(workspace: Workspace, coco: Coco, decisions: Decisions) -> None:
    """The caller holds both files' locks."""
    if changed := decisions.differ_from(workspace.decisions_file):
        write_decisions(_staged(workspace.decisions_file), decisions)
    workspace.write_coco(_staged(workspace.coco_file), coco)
    if changed:
        _staged(workspace.decisions_file).replace(workspace.decisions_file)
    _staged(workspace.coco_file).replace(workspace.coco_file)


def settle_interrupted(workspace: Workspace) -> None:
    """Finish a replacement that got as far as decisions.csv, and forget one that did not."""
    coco, decisions = _staged(workspace.coco_file), _staged(workspace.decisions_file)
    if decisions.exists():
        coco.unlink(missing_ok=True)
        decisions.unlink()
    elif coco.exists():
        coco.replace(workspace.coco_file)


def _staged(path: Path) -> Path:
    return path.with_name(f".next-{path.name}")
