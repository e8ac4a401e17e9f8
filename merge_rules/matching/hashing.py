"""64-bit hashes that are the same in every process, so that they can be stored."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Indexes = NDArray[np.integer]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]

_ODD, _SHIFT = np.array(0x9E3779B97F4A7C15, np.uint64), np.array(29, np.uint64)
_NOTHING = bytes(8)
_HASHER = blake2b(digest_size=8)


def of_texts(texts: Iterable[str]) -> Hashes:
    """One hash per text. Empty text hashes to 0."""
    digests = bytearray()
    for text in texts:
        # Copying a hasher is quicker than setting one up.
        hasher = _HASHER.copy()
        hasher.update(text.encode("utf-8", "surrogatepass"))
        digests += hasher.digest() if text else _NOTHING
    return np.frombuffer(digests, dtype="<u8")


def mix(first: Hashes, *others: Hashes) -> Hashes:
    """Combine hashes position by position. The order of the arguments matters."""
    mixed = first
    for other in others:
        mixed = mixed * _ODD
        mixed = (mixed ^ (mixed >> _SHIFT)) + other
    return mixed


@lru_cache(maxsize=1024)
def label(*names: str) -> Hashes:
    """A hash for each name, to mix in so that equal values of different meaning stay apart."""
    hashes = of_texts(names)
    hashes.setflags(write=False)
    return hashes
