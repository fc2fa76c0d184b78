"""Whether files are still being copied or edited."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from swe_prime_assets.core.files import UNFINISHED, files_under
from swe_prime_assets.pipeline.planner import Planner, Target

QUIET_SECONDS = 10


def sources(planner: Planner, targets: Iterable[Target]) -> set[Path]:
    """The local files and folders that targets read."""
    return {value for target in targets for value in planner.sources(target, Path).values()}


def is_recent(entry: Path) -> bool:
    """By ctime, which a copy cannot keep as it can mtime. A folder's changes when something enters or leaves it."""
    try:
        return time.time() - entry.stat().st_ctime < QUIET_SECONDS
    except FileNotFoundError:
        return False


def changed_lately(source: Path) -> bool:
    return any(map(is_recent, _entries(source)))


def still_arriving(paths: set[Path]) -> Path | None:
    """Something that changed lately, or belongs to a copy that has only stalled."""
    written = _open_for_writing()
    for path in sorted(paths):
        if changed_lately(path):
            return path
        unfinished = (entry for entry in _entries(path) if entry.name.endswith(UNFINISHED))
        held = (file for file in files_under(path) if os.path.realpath(file) in written)
        if found := next(unfinished, None) or next(held, None):
            return found
    return None


def _entries(source: Path) -> list[Path]:
    """A source's files with their folders, and all else in those: rsync writes to a hidden file."""
    files = files_under(source)
    folders = {source, *(file.parent for file in files)} if source.is_dir() else set()
    return list({*files, *folders, *(entry for folder in folders for entry in folder.glob("*"))})


def _open_for_writing() -> set[str]:
    """As far as this user can see on this machine. Only Linux tells a file's mode."""
    processes = psutil.process_iter(["open_files"])
    files = (file for process in processes for file in process.info["open_files"] or ())
    return {file.path for file in files if getattr(file, "mode", "r") != "r"}
