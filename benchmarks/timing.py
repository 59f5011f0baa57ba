"""Wall time and peak memory of a whole command, on Linux."""

import os
import subprocess
import sys
import tempfile
import time


def timed(title, *command, until=""):
    """With `until`, the clock stops at the first line that holds it, and the command is ended."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True
        )
        figures = []
        for line in process.stdout:
            figures += [line] if line.lstrip().startswith(("AUROC", "test ", "all ")) else []
            if until and until in line:
                break
        shown = time.perf_counter()
        if until:
            process.terminate()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = (shown if until else time.perf_counter()) - start
        if status and not until:
            errors.seek(0)
            sys.exit(f"Failed: {command}\n{errors.read()}")
    print(f"  {title:<28}{seconds:8.2f} s{usage.ru_maxrss / 1024:8.0f} MB", flush=True)
    print(*(f"  {line}" for line in figures), sep="", end="")
    return seconds


def curate(title, *words, **options):
    return timed(title, sys.executable, "-m", "cropscout", *words, **options)
