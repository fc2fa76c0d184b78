"""Reading a dump: a file or a folder of runs, in any mix of the known formats."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from swe_prime_assets.core.files import files_under
from swe_prime_assets.core.records import Exclusion, Trajectory
from swe_prime_assets.ingest.labels import Labels
from swe_prime_assets.ingest.results import find_results, given_results
from swe_prime_assets.ingest.rows import WHOLE, Share, is_event
from swe_prime_assets.ingest.source import Keep, Kept, Source
from swe_prime_assets.ingest.trials import split_trials


@dataclass(frozen=True)
class Dump:
    """All that a worker needs to read any of a dump's files."""

    root: Path
    keep: Keep
    labels: Labels
    aliases: Mapping[str, str]

    def read(self, file: Path, share: Share = WHOLE) -> Iterator[Kept | Exclusion]:
        return Source(file, self.root, self.keep, self.labels, self.aliases).read(share)


def open_dump(path: Path, keep: Keep, results: Path | None, tools: Mapping[str, str]) -> tuple[Dump, list[Path]]:
    """A dump with its labels, and those of its files that are not result files in use."""
    root, files = path if path.is_dir() else path.parent, files_under(path)
    trials, files = split_trials(files)
    labels = Labels(given_results(root, results) if results else find_results(root, files), trials)
    sources = (file.parent if file != path and is_event(file) else file for file in files if file not in labels.files)
    return Dump(root, keep, labels, tools), [*dict.fromkeys(sources), *labels.trials]


def read_dump(
    path: Path, *, keep: Keep = "resolved", results: Path | None = None, tools: Mapping[str, str] | None = None
) -> Iterator[Trajectory | Exclusion]:
    """The runs of a file or folder, and all that is not kept. The arguments are the settings of a dump."""
    dump, files = open_dump(path, keep, results, tools or {})
    yield from dump.labels.exclusions
    for file in files:
        yield from (item.run.trajectory if isinstance(item, Kept) else item for item in dump.read(file))
