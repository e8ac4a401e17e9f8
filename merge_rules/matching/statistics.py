"""What a scan learns about a table. Stored, it lets any later check score as the scan did."""

import io
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Hashes, Indexes

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

#: Two holders of a value are the pair itself, so only commoner values need to be remembered.
LEAST_COUNT = 3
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
        at = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        return np.where(self.hashes[at] == hashes, self.counts[at], 0).astype(np.int64)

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
    return hashing.mix(hashing.label(f"total {aspect}"), scopes)


def count_values(table: "RecordTable") -> Statistics:
    once = _without_copies(table)
    scopes = table.scopes[once]
    tallies = [_tally([total_hashes("", scopes)])]
    tallies += [_tally([hashes[hashes != 0]]) for hashes in table.exact]
    for pool in {aspect.pool for aspect in table.aspects.values()}:
        values = []
        for name in (name for name, aspect in table.aspects.items() if aspect.pool == pool):
            held = [column.hashes[once] for column in table.columns[name]]
            values += [value_hashes(pool, scopes, hashes)[hashes != 0] for hashes in held]
            tallies.append(_tally([total_hashes(name, scopes[np.any(held, axis=0)])]))
        tallies.append(_tally(values))
    if shareable := [name for name in table.profile.shareable if name in table.columns]:
        holders = table.profile.holders(table)
        tallies += [_tally([_per_holder(table, name, holders)]) for name in shareable]
    tallies += [_tally([hashes]) for hashes in table.profile.other_counts(table)]
    hashes, counts = (np.concatenate(part) for part in zip(*tallies, strict=True))
    order = np.argsort(hashes)
    return Statistics(hashes=hashes[order], counts=counts[order].astype(np.uint32))


def _per_holder(table: "RecordTable", aspect: str, holders: Hashes) -> Hashes:
    """Each value once for every different holder that goes with it.

    Three holders make it a shared one, such as an agent's address or a front desk's number.
    """
    values, pairs = [], []
    for column in table.columns[aspect]:
        held = column.filled & (holders != 0)
        values.append(value_hashes(f"shared {aspect}", table.scopes[held], column.hashes[held]))
        pairs.append(hashing.mix(values[-1], holders[held]))
    return np.concatenate(values)[np.unique(np.concatenate(pairs), return_index=True)[1]]


def _tally(hashes: list[Hashes]) -> tuple[Hashes, Indexes]:
    distinct, counts = np.unique(np.concatenate(hashes), return_counts=True)
    return distinct[counts >= LEAST_COUNT], counts[counts >= LEAST_COUNT]


def _without_copies(table: "RecordTable") -> Indexes:
    """The records that are not plain copies: twenty copies do not make a name common.

    A copy has the name of an earlier record and one of its details, or a name and no details.
    """
    names = table.profile.name_hashes(table)
    named = np.flatnonzero(names)
    _, group, sizes = np.unique(names[named], return_inverse=True, return_counts=True)
    namesakes = named[sizes[group] > 1]
    copy = np.zeros(len(table), bool)
    detailed = np.zeros(len(table), bool)
    for kind in table.profile.details:
        if columns := table.columns_of(kind):
            values = np.stack([column.hashes[namesakes] for column in columns], axis=1)
            records = namesakes[np.nonzero(values)[0]]
            signatures = hashing.mix(names[records], values[values != 0])
            _, first, inverse = np.unique(signatures, return_index=True, return_inverse=True)
            copy[records[records != records[first][inverse]]] = True
            detailed[records] = True
    bare = namesakes[~detailed[namesakes]]
    copy[bare] = True
    copy[bare[np.unique(names[bare], return_index=True)[1]]] = False
    return np.flatnonzero(~copy)
