"""Writing a file all at once or not at all, and by one writer at a time."""

import glob
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

LOCK_SECONDS = 60.0
"""How long a second writer waits before it is refused."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, which replaces `path` once it is complete and on the disk."""
    target = path.resolve()
    draft = _beside(target, f"{os.getpid()}.part")
    try:
        _clear_drafts(target, keep=_is_running)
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
    """Hold a file's write lock. The system releases the lock of a process that dies."""
    import filelock  # It takes 50 ms to import, and only runs that save a state need it.

    target = path.resolve()
    lock_path = _beside(target, "lock")
    lock = filelock.FileLock(lock_path, fallback_to_soft=False)
    try:
        target.parent.stat()  # filelock would create a missing folder, and so hide a typo.
        lock.acquire(timeout=LOCK_SECONDS, poll_interval=0.02)
    except filelock.Timeout:
        raise InputError(
            f"{path}: another run is using it. Try again when that has ended."
        ) from None
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        _clear_drafts(target, keep=lambda process: False)  # Only the lock's holder may write.
        yield
    finally:
        # Remove the lock file before releasing it: filelock retries if it locks a removed file.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def _clear_drafts(target: Path, keep: Callable[[int], bool]) -> None:
    """Remove the drafts of a file that killed writers left. `keep` is told each writer's process."""
    for draft in target.parent.glob(glob.escape(_beside(target, "").name) + "*.part"):
        process = draft.name.split(".")[-2]
        is_ours = process.isdecimal() and draft == _beside(target, f"{process}.part")
        if is_ours and not keep(int(process)):
            with suppress(OSError):
                draft.unlink()


def _is_running(process: int) -> bool:
    if os.name == "nt":  # A signal would end the process. An open draft cannot be removed there.
        return False
    try:
        os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def _beside(target: Path, ending: str) -> Path:
    name = os.fsencode(target.name)  # Most systems allow 255 bytes, and the ending needs some.
    stem = target.name if len(name) <= 200 else hashlib.sha256(name).hexdigest()
    return target.parent / f".{stem}.{ending}"


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: it could not be written ({error.strerror or error}).")
