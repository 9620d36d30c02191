"""Writing a file all at once or not at all, and by one writer at a time."""

import glob
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

LOCK_SECONDS = 60.0
"""How long a second writer waits before it is refused."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is complete and on the disk."""
    target = path.resolve()
    draft = _beside(target, f"{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):  # Not every system can sync a folder.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be a file's only writer. The system releases the lock of a process that dies."""
    target = path.resolve()
    lock, deadline = _beside(target, "lock"), time.monotonic() + LOCK_SECONDS
    try:
        while (handle := _try_lock(lock)) is None:
            if time.monotonic() > deadline:
                raise InputError(f"{path}: another run is using it. Try again when that has ended.")
            time.sleep(0.02)
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        # Any draft was left by a writer that was killed.
        for draft in target.parent.glob(glob.escape(_beside(target, "").name) + "*.part"):
            if draft == _beside(target, draft.suffixes[-2][1:] + ".part"):
                draft.unlink(missing_ok=True)
        yield
    finally:
        with suppress(OSError):
            lock.unlink()
        os.close(handle)


def _try_lock(lock: Path) -> int | None:
    handle = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file since we opened it.
        if os.path.samestat(os.fstat(handle), lock.stat()):
            return handle
    except (BlockingIOError, PermissionError, FileNotFoundError):
        pass
    os.close(handle)
    return None


def _beside(target: Path, ending: str) -> Path:
    return target.parent / f".{target.name[:100]}.{ending}"


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: it could not be written ({error.strerror or error}).")
