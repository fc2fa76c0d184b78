"""Fingerprints of unpacked images. A benchmark's hold a terabyte, so their files are listed and not read."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from swe_prime_assets.core.hashing import hash_bytes
from swe_prime_assets.store.cache import RowCache

_MEMORY = "images"


def image_fingerprints(folder: Path, caches: Path, *, refresh: bool = False) -> dict[str, str]:
    """By task, as they were when last looked at, since even the listing takes too long to repeat."""
    memos, key = RowCache(caches / _MEMORY), hash_bytes(os.fsencode(folder))
    if not refresh and (known := memos.get(key)):
        return msgspec.json.decode(known, type=dict[str, str])
    found = {image.parent.name: image_fingerprint(image.parent) for image in folder.glob("*/rootfs")}
    with contextlib.suppress(OSError):  # someone who may only read the store can still plan
        memos.put(key, msgspec.json.encode(found))
    return found


def image_fingerprint(image: Path) -> str:
    """Of `rootfs` and `config.json`. It survives a move, and unpacking the same image again."""
    config = image / "config.json"
    lines = sorted(_listing(os.fsencode(image / "rootfs"), b""))
    return hash_bytes(b"\0".join([*lines, config.read_bytes() if config.is_file() else b""]))


def _listing(root: bytes, folder: bytes) -> Iterator[bytes]:
    """Hidden files count, and links are not followed: they point into the image, not into this machine."""
    # What cannot be read cannot be copied either, which its trial reports.
    with contextlib.suppress(OSError), os.scandir(root + folder) as entries:
        for entry in entries:
            name, status = folder + b"/" + entry.name, entry.stat(follow_symlinks=False)
            if entry.is_symlink():
                yield b"%s -> %s" % (name, os.readlink(entry.path))  # noqa: PTH115 (Path takes no bytes)
            elif entry.is_dir():
                yield b"%s %o" % (name, status.st_mode)
                yield from _listing(root, name)
            else:
                yield b"%s %o %d %d" % (name, status.st_mode, status.st_size, status.st_mtime_ns)
