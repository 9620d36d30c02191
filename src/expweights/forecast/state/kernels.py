"""A kernel's state as arrays under the format's dotted paths, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.kernels import state_of
from .names import UNNAMED, saved_name
from .values import DamageError, require, shaped

Fields = dict[str, NDArray[Any]]


def saved_fields(kernel: object) -> Fields:
    """Return a view of each piece of a kernel's state, under its path in the format."""
    pieces = state_of(kernel, label=saved_name)
    return {path.replace(f".{UNNAMED}.", "."): piece for path, piece in pieces}


def restore_kernel(kernel: object, saved: Mapping[str, Any]) -> None:
    """Fill a new kernel. The saved fields must be exactly its own."""
    fields = saved_fields(kernel)
    if unmatched := fields.keys() ^ saved.keys():
        raise DamageError(f"the field {min(unmatched)[:80]!r}")
    for path, piece in fields.items():
        piece[...] = shaped(saved[path], piece.shape, piece.dtype, f"the field {path!r}")
    check_indices(fields)


def check_indices(fields: Fields) -> None:
    """Compiled code checks no index, so every field that serves as one is checked here."""
    for path, piece in fields.items():
        owner, _, name = path.rpartition(".")
        if name == "listed" and piece.dtype == np.int64:
            # Those listed are distinct forecasters, all of whom have been seen.
            count, seen = fields[f"{owner}.totals.listed"], fields[f"{owner}.roster.seen"]
            room = piece.shape[-1]
            require(_within(piece, seen.shape[-1] - 1) and _within(count, room), path)
            in_use = np.arange(room) < count[..., None]
            ordered = np.sort(np.where(in_use, piece, -1 - np.arange(room)))
            require(np.diff(ordered).all(), path)
            require(
                _within(seen, 1) and (np.take_along_axis(seen, piece, -1) >= in_use).all(), path
            )
        elif path.endswith("degree.rounds"):
            room = fields[path.replace("degree.rounds", "integers")].shape[-1]
            require(_within(piece, room - 2), path)


def _within(values: NDArray[Any], most: int) -> bool:
    return bool(((values >= 0) & (values <= most) & (values == np.floor(values))).all())
