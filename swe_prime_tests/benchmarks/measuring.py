"""What the benchmarks share: the cost of a whole command, and pools of the paper's layout."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SWE_PRIME = Path(sys.executable).with_name("swe-prime")


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    """Of the largest process."""


# Linux starts a process's `ru_maxrss` at its parent's, so the command gets a parent that is small.
_TIMER = """import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))"""


def measure(command, cwd=None):
    with tempfile.TemporaryFile("w+") as log:
        timer = subprocess.run([sys.executable, "-c", _TIMER, *map(str, command)], cwd=cwd, stdout=log, stderr=log)
        log.seek(0)
        if timer.returncode:
            sys.exit(log.read())
        return Cost(*map(float, log.readlines()[-1].split()))


def own_peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def shared():
    if not (folder := os.environ.get("SWE_PRIME_SHARED")):
        sys.exit("Set SWE_PRIME_SHARED to the folder that holds corpus/, tokenizers/ and tools/.")
    return Path(folder).resolve()


def pool_of(rows, seed=0):
    """A folder with `trajectories.parquet` and `tasks.parquet`. Making one takes minutes, so it is kept."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "swe-prime-benchmarks" / f"pool-{rows}-{seed}"
    if not folder.exists():
        draft = folder.with_suffix(".part")
        measure([sys.executable, shared() / "tools" / "make_pool.py", draft, "--rows", rows, "--seed", seed])
        draft.rename(folder)
    return folder
