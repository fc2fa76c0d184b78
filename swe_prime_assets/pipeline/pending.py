"""What a run has to do for the history to match the settings, and why."""

from pathlib import Path

from swe_prime_assets.core.files import write_atomically
from swe_prime_assets.pipeline.planner import Planner, Target
from swe_prime_assets.store.output import Output


def is_pending(planner: Planner, target: Target) -> bool:
    """Stale, or not yet in this partition's history: made for another experiment, in a notebook, or before an undo."""
    status, record = planner.status(target), _record(planner, target)
    if not (status.fresh and status.output) or status.recipe != planner.store.last_recipe(*target):
        return True
    return not record.is_file() or record.read_bytes() != _identity(status.output)


def mark_recorded(planner: Planner, target: Target, output: Output) -> None:
    """Lets a command know what the history shows without loading Dagster. The mark lies with it, and goes with it."""
    write_atomically(_record(planner, target), _identity(output))


def _record(planner: Planner, target: Target) -> Path:
    return planner.store.root / "dagster" / "recorded" / target.asset / f"{target.partition}.txt"


def _identity(output: Output) -> bytes:
    return f"{output.folder.name} {output.manifest.content_hash}".encode()


def why_pending(planner: Planner, target: Target) -> str | None:
    """The cause at its root, which can lie several assets above. An asset that the experiment does not use has none."""
    needed = planner.needed_for(target)
    if target not in needed or not is_pending(planner, target):
        return None
    stale = next((above for above in needed if not planner.status(above).fresh), None)
    if stale is None:
        return "the store has another output for today's settings, so materializing computes nothing"
    reason = planner.status(stale).reason
    return reason if stale == target else f"it follows {stale} ({reason})"
