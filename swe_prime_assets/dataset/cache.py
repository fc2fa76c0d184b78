"""Tokens are made once for each run and tokenizer, and the tokenizer is saved once for each model."""

from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

import msgspec

from swe_prime_assets.core.hashing import hash_file, hash_value
from swe_prime_assets.core.parallel import map_in_processes
from swe_prime_assets.core.progress import Progress, no_progress
from swe_prime_assets.core.settings.dataset import ModelSettings
from swe_prime_assets.dataset.tokenizer import save_tokenizer
from swe_prime_assets.dataset.tokens import RunTokenizer, Tokens, Unfit
from swe_prime_assets.ingest.stored import StoredRun, StoredRuns
from swe_prime_assets.store.cache import RowCache

_RUNS_PER_TASK = 200
_DECODER = msgspec.msgpack.Decoder(Tokens | Unfit)


def provide_tokenizer(model: ModelSettings, folder: Path, cache: RowCache, identity: object) -> str:
    """`save_tokenizer`, without loading transformers' classes again for an `identity`. Returns a hash of the files."""
    key = hash_value([identity, version("transformers")])
    folder.mkdir()
    if files := cache.get(key):
        for name, data in msgspec.msgpack.decode(files, type=dict[str, bytes]).items():
            (folder / name).write_bytes(data)
    else:
        save_tokenizer(model, folder)
        cache.put(key, msgspec.msgpack.encode({file.name: file.read_bytes() for file in folder.iterdir()}))
    return hash_value({file.name: hash_file(file) for file in folder.iterdir()})


@dataclass(frozen=True)
class TokenCache:
    """`identity` stands for the files in `folder` and the code that uses them, so caches with one are equal."""

    folder: Path = field(compare=False)
    rows: RowCache = field(compare=False)
    identity: str

    @property
    def tokenizer(self) -> RunTokenizer:
        return _tokenizer(self)

    def fill(self, runs: StoredRuns, progress: Progress = no_progress) -> int:
        """Tokenize the runs that are missing, and return their number."""
        with self.rows.lock(self.identity):
            missing = StoredRuns(tuple(run for run in runs.locations if self._key(run) not in self.rows))
            done = 0
            for count in map_in_processes(self._add, missing.chunks(_RUNS_PER_TASK)):
                done += count
                progress(done, len(missing))
        return done

    def get(self, run: StoredRun) -> Tokens | Unfit:
        while (row := self.rows.get(self._key(run))) is None:  # deleted since it was made
            self.fill(StoredRuns((run,)))
        tokens: Tokens | Unfit = _DECODER.decode(row)
        return tokens

    def _add(self, runs: StoredRuns) -> int:
        for location, run in zip(runs.locations, runs, strict=True):
            self.rows.put(self._key(location), msgspec.msgpack.encode(self.tokenizer.tokenize(run)))
        return len(runs)

    def _key(self, run: StoredRun) -> str:
        return hash_value([self.identity, run.digest])


@lru_cache(maxsize=1)
def _tokenizer(cache: TokenCache) -> RunTokenizer:
    """Loaded once in a process, for all the arms of a sweep: it takes a second and 100 MB."""
    return RunTokenizer(cache.folder)
