"""Making Dagster's SQLite history several times as fast to write.

For each event, Dagster builds an engine, compiles its statements, opens the file and syncs it to disk. For each run, it
loads its ninety migration scripts twice. It has no setting for either.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from typing import Any, Self
from unittest.mock import patch

import sqlalchemy
from alembic.script import ScriptDirectory

_STORAGES = (
    "dagster._core.storage.event_log.sqlite.sqlite_event_log",
    "dagster._core.storage.runs.sqlite.sqlite_run_storage",
)
_OPEN_FILES = 4  # each run has a database of its own

_migrations = cache(ScriptDirectory.from_config)


class _KeptPool(sqlalchemy.QueuePool):
    """Outlives the `Engine.dispose` that follows each of Dagster's statements."""

    def dispose(self) -> None:
        pass

    def recreate(self) -> Self:
        return self


def _engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, poolclass=_KeptPool, connect_args={"timeout": 60})

    @sqlalchemy.event.listens_for(engine, "connect")
    def sync_rarely(connection: Any, record: Any) -> None:
        # With Dagster's write-ahead log, a power cut can then lose the last events, but damage nothing.
        connection.execute("PRAGMA synchronous = NORMAL")

    return engine


@contextmanager
def keeping_connections() -> Iterator[None]:
    engine_for = lru_cache(_OPEN_FILES)(_engine)
    with ExitStack() as stack:
        stack.callback(engine_for.cache_clear)
        stack.enter_context(patch.object(ScriptDirectory, "from_config", _migrations))
        for module in _STORAGES:
            stack.enter_context(patch(f"{module}.create_engine", lambda url, **options: engine_for(url)))
        yield
