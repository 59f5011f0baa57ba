"""Finished pieces of a long job, for resuming after a kill, and for other processes."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropscout.curation.common.files import replacing

Arrays = dict[str, NDArray[Any]]


class Checkpoints:
    """The folder's name must change with anything that the pieces depend on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, name: str) -> Arrays:
        """Empty if it is missing or damaged."""
        try:
            with (self._folder / f"{name}.npz").open("rb") as file:
                return dict(np.load(file))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return {}

    def put(self, name: str, arrays: Arrays) -> None:
        with replacing(self._folder / f"{name}.npz", durable=False) as temporary:
            np.savez(temporary, allow_pickle=False, **arrays)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
