"""The hash behind every key, digest and data version."""

from hashlib import file_digest
from pathlib import Path

import msgspec
import xxhash


def hash_bytes(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def hash_value(value: object) -> str:
    """Hash anything that can be written as JSON. The order of a mapping's keys does not count."""
    return hash_bytes(msgspec.json.encode(value, order="deterministic"))


def hash_file(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return file_digest(file, xxhash.xxh3_128).hexdigest()
