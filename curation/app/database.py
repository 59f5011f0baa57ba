"""A private MongoDB for the FiftyOne App, so that the user's own data sets are never touched."""

import atexit
import os
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from cropscout.curation.common.errors import UserError

LOOPBACK = "127.0.0.1"
_START_SECONDS = 60


def find_mongod() -> str:
    """FiftyOne's own, else the one in this Python environment, else the one on PATH."""
    package = find_spec("fiftyone")  # importing it would already connect
    homes = (package and package.submodule_search_locations) or []
    folders = [*(f"{home}/db/bin" for home in homes), sysconfig.get_path("scripts")]
    if found := shutil.which("mongod", path=os.pathsep.join([*folders, *os.get_exec_path()])):
        return found
    raise UserError(
        "The FiftyOne App needs mongod (MongoDB 6 or later), and none was found. Put one on PATH: "
        '"conda install -c conda-forge mongodb" brings it, as does "make setup" in a checkout. '
        "Or name a running server in FIFTYONE_DATABASE_URI. "
        "Without the App, write keep or drop in decisions.csv by hand."
    )


def free_port(wanted: int = 0) -> int | None:
    """The wanted port if it is free, or any free one for 0."""
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return probe.getsockname()[1]
    except OSError:
        return None


def users_server() -> str | None:
    """The MongoDB that the user has named for FiftyOne, without the database that it points to."""
    if not (uri := os.environ.get("FIFTYONE_DATABASE_URI")):
        return None
    parts = urlsplit(uri)
    query, database = parts.query, parts.path.strip("/")
    if database and "@" in parts.netloc and "authsource=" not in query.lower():
        query = f"{query}&authSource={database}".lstrip("&")
    return urlunsplit((parts.scheme, parts.netloc, "/", query, ""))


@contextmanager
def private_fiftyone(home: Path) -> Iterator[Any]:
    """Give the fiftyone module, bound to a new database of its own. A process can do this once."""
    name, server = f"cropscout-{uuid.uuid4().hex[:12]}", users_server()
    with _database_on(server, name) if server else private_server() as uri:
        os.environ |= {
            "FIFTYONE_DATABASE_URI": uri,
            "FIFTYONE_DATABASE_NAME": name,
            "FIFTYONE_DATABASE_VALIDATION": "false",  # or FiftyOne may upgrade the whole server
            "FIFTYONE_DO_NOT_TRACK": "true",
            "FIFTYONE_DEFAULT_DATASET_DIR": str(home),
            "FIFTYONE_PLUGINS_DIR": str(Path(__file__).with_name("plugins")),
            "FIFTYONE_APP_GRID_ZOOM": "9",  # of 10, so that a reason can be read
            "FIFTYONE_APP_COLORSCALE": "plotly3",  # the default heat map is green, like a crop
            "FIFTYONE_LOGGING_LEVEL": "WARNING",
        }
        import fiftyone

        try:
            yield fiftyone
        finally:  # its tidying at exit would wait half a minute for a database that has gone
            atexit.unregister(fiftyone.core.odm.database._delete_non_persistent_datasets_if_allowed)


@contextmanager
def _database_on(server: str, name: str) -> Iterator[str]:
    from pymongo import MongoClient
    from pymongo.errors import PyMongoError

    try:
        client: MongoClient[Any] = MongoClient(server, serverSelectionTimeoutMS=5000)
        client[name].list_collection_names()
    except (PyMongoError, ValueError) as error:
        raise UserError(
            f"The MongoDB in FIFTYONE_DATABASE_URI cannot be used: {error}. "
            "Unset that variable to run on a private one."
        ) from error
    with client:
        try:
            yield server
        finally:
            client.drop_database(name)


@contextmanager
def private_server() -> Iterator[str]:
    """Run an empty MongoDB on loopback, and give its URI."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="cropscout-", ignore_cleanup_errors=True) as folder:
        command = [find_mongod(), "--dbpath", folder, "--bind_ip", LOOPBACK, "--port", str(port)]
        command += ["--nounixsocket"] if os.name != "nt" else []
        log = Path(folder, "mongod.log")
        with log.open("wb") as output:
            server = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while b"Waiting for connections" not in (said := log.read_bytes()):
                if server.poll() is not None or time.monotonic() > deadline:
                    last = log.read_bytes().decode(errors="replace")[-600:] if said else "nothing"
                    raise UserError(f"{command[0]} did not start. It said: {last}")
                time.sleep(0.05)
            yield f"mongodb://{LOOPBACK}:{port}"
        finally:
            server.kill()  # nothing in it is worth keeping
            server.wait()
