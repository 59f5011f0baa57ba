"""The FiftyOne App binds to one database on import, so it gets a process of its own."""

import os
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cropscout.curation.app.database import LOOPBACK, find_mongod, free_port, users_server
from cropscout.curation.common.errors import UserError
from cropscout.pipelines.console import say

USUAL_PORT = 5151


def run_app(module: str, port: int | None, *arguments: str) -> None:
    """Run a module of `pipelines`, with the port as its first argument, until Ctrl-C."""
    if not users_server():
        find_mongod()
    if port and not free_port(port):
        raise UserError(f"Port {port} is in use. Choose another with --port, or leave it out.")
    port = port or free_port(USUAL_PORT) or free_port()
    # Ctrl-C must not reach the database before the last tags have been saved.
    apart = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.{module}", str(port), *arguments],
            stdin=subprocess.PIPE,
            start_new_session=os.name != "nt",
            creationflags=apart,
        ) as process,
        suppress(KeyboardInterrupt),
    ):
        process.wait()
    if process.returncode:
        raise UserError("The App stopped for the reason above.")


def parent_has_gone() -> threading.Event:
    """Set when the standard input closes, which also happens if the parent is killed."""
    gone = threading.Event()

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        gone.set()

    threading.Thread(target=wait, daemon=True).start()
    return gone


@contextmanager
def showing(fiftyone: Any, view: Any, port: int) -> Iterator[None]:
    """Serve a data set or a view of one, on loopback alone, and say where."""
    session = fiftyone.launch_app(view, address=LOOPBACK, port=port, remote=True)
    try:
        _invite(port)
        yield
    finally:
        session.close()


def _invite(port: int) -> None:
    url = f"http://{LOOPBACK}:{port}"
    say(
        f"The App is at {url}\n"
        f"From another machine: ssh -N -L {port}:{LOOPBACK}:{port} USER@THIS-MACHINE\n"
        "Ctrl-C stops it."
    )
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        webbrowser.open(url)
