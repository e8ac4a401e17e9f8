"""Keeping encrypted values from being guessed from the hashes that matching stores.

A plain hash of a short value, such as a tax number, can be reversed by trying every value. So when
a match rule reads an encrypted field, every stored hash is made with a key from `SECRET_KEY`.
"""

from dataclasses import dataclass, fields, replace
from hashlib import blake2b
from typing import Any

import numpy as np
from django.utils.crypto import salted_hmac
from numpy.typing import NDArray

from merge_rules.matching import Statistics


def hashing_key() -> bytes:
    return salted_hmac("crm_merge.matching", "hashing key", algorithm="sha256").digest()


def keyed(hashes: NDArray[Any]) -> NDArray[Any]:
    """Return the 64-bit hashes hashed again with the secret key. 0 stays 0."""
    key = hashing_key()
    distinct, places = np.unique(hashes, return_inverse=True)
    data = distinct.astype("<u8").tobytes()
    parts = (data[start : start + 8] for start in range(0, len(data), 8))
    digests = b"".join(blake2b(part, digest_size=8, key=key).digest() for part in parts)
    hidden = np.frombuffer(digests, "<u8").astype(hashes.dtype)
    hidden[distinct == 0] = 0
    return hidden[places].reshape(hashes.shape)


def for_storage(statistics: Statistics) -> Statistics:
    """Return the statistics with keyed hashes, which only `KeyedStatistics` can look up."""
    hashes = keyed(statistics.hashes)
    order = np.argsort(hashes)
    return replace(statistics, hashes=hashes[order], counts=statistics.counts[order])


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class KeyedStatistics(Statistics):
    """Statistics that were stored with keyed hashes."""

    @classmethod
    def of(cls, stored: Statistics) -> "KeyedStatistics":
        return cls(
            **{part.name: getattr(stored, part.name) for part in fields(stored) if part.init}
        )

    def count(self, hashes: NDArray[np.uint64]) -> NDArray[np.integer]:
        return Statistics.count(self, keyed(hashes))
