"""What a scan learns about a table. Stored, it lets any later check score as the scan did."""

import io
import json
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Hashes, Indexes

_LEARNT = ("chances", "duplicates", "relatives", "household")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Statistics:
    """The default is to know nothing. No value is kept, only hashes of the common ones."""

    hashes: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    counts: Indexes = field(default_factory=lambda: np.zeros(0, np.uint32))
    #: Per aspect and grade: the chance between records of one person, and between strangers.
    chances: dict[str, list[list[float]]] = field(default_factory=dict)
    #: Per record: pairs of duplicates, and pairs of different people in one household.
    duplicates: float = 0.1
    relatives: float = 0.05
    #: Per aspect: the chance that people of one household share the value.
    household: dict[str, float] = field(default_factory=dict)

    def count(self, hashes: Hashes) -> Indexes:
        """How many records hold each value; 0 for the rare ones."""
        if not len(self.hashes):
            return np.zeros(hashes.shape, np.int64)
        at = self.hashes.searchsorted(hashes)
        is_held = self.hashes.take(at, mode="clip") == hashes
        counts: Indexes = self.counts.take(at, mode="clip").astype(np.int64) * is_held
        return counts

    def to_bytes(self) -> bytes:
        learnt = {name: getattr(self, name) for name in _LEARNT}
        buffer = io.BytesIO()
        np.savez(buffer, hashes=self.hashes, counts=self.counts, learnt=json.dumps(learnt))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            learnt = json.loads(str(stored["learnt"]))
            return cls(hashes=stored["hashes"], counts=stored["counts"], **learnt)


def value_hashes(pool: str, scopes: Hashes, values: Hashes) -> Hashes:
    """Each scope has counts of its own."""
    return hashing.mix(hashing.label(pool), scopes, values)


def total_hashes(aspect: str, scopes: Hashes) -> Hashes:
    """Under these are counted the records that have the aspect at all; under "", all records."""
    hashes: Hashes = total_hashes_of((aspect,), scopes)[0]
    return hashes


def total_hashes_of(aspects: tuple[str, ...], scopes: Hashes) -> Hashes:
    """A row of `total_hashes()` for each aspect."""
    return hashing.mix(hashing.label(*(f"total {name}" for name in aspects))[:, None], scopes)
