"""Wall time and peak memory of a whole command, on Linux."""

import os
import subprocess
import sys
import time


def timed(title: str, command: list[str]) -> float:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    print(f"{title:<16}{seconds:8.2f} s{usage.ru_maxrss / 1024:8.0f} MB", flush=True)
    return seconds
