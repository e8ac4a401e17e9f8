"""What one part of a phase is given: its number, the scan's plan, and the pieces to exchange."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import F

from crm_merge.matching.config import MatchConfig
from crm_merge.models import Scan
from merge_rules.matching.hashing import Arrays, Indexes


@dataclass(frozen=True, slots=True, kw_only=True)
class ScanPlan:
    """What is settled when a scan begins."""

    #: Random, so that a scan that starts again never has the plan that it had before.
    token: str
    incremental: bool
    rules_digest: str
    keys_digest: str
    records: int
    #: The key of the last record of each part but the last, which takes all that follow.
    last_keys: list[str]
    #: Sets with a higher id were made during the scan, which therefore never closes them.
    last_set_id: int
    indexed_until: str
    #: Whether an earlier scan stopped between storing entries and storing their match keys.
    keys_missing: bool
    #: The labels of the source and the target of each match with another model.
    model_matches: list[list[str]]

    @property
    def parts(self) -> int:
        return len(self.last_keys) + 1


class StartAgain(Exception):
    """Raised by a part to drop what the scan has worked out, and begin a full scan."""


class Part(ABC):
    """A subclass says where pieces and results are kept."""

    def __init__(self, scan: Scan, plan: ScanPlan, config: MatchConfig, number: int) -> None:
        self.scan, self.plan, self.config, self.number = scan, plan, config, number
        self.schema = config.schema

    @abstractmethod
    def send(self, name: str, to: int, piece: Arrays) -> None:
        """Leave a piece for the part with this number of a later phase."""

    @abstractmethod
    def read(self, name: str, to: int | None = None) -> Iterator[tuple[int, Arrays]]:
        """The pieces that were left for this part, or for another, in order of their senders."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Delete the pieces that were left for this part, when it ends."""

    @abstractmethod
    def results(self, phase: str) -> list[int]:
        """The numbers that the parts of a finished phase returned."""

    @abstractmethod
    def write(self, work: Callable[[], object]) -> None:
        """Have `work` done in a transaction exactly once, even if this part is repeated."""

    def take(self, name: str) -> Iterator[tuple[int, Arrays]]:
        """Like `read()`, for pieces that no later phase needs."""
        yield from self.read(name)
        self.drop(name)

    def take_joined(self, name: str) -> Arrays:
        return joined([piece for _sender, piece in self.take(name)])

    def take_renumbered(self, name: str) -> Arrays:
        """Like `take_joined()`, where `record` is a position among its sender's own records."""
        starts = self.starts.tolist()
        return joined([p | {"record": p["record"] + starts[n]} for n, p in self.take(name)])

    def send_divided(self, name: str, receivers: Indexes, rows: Arrays) -> None:
        """Send each row to its receiver. A part that gets no row gets no piece."""
        for receiver, chosen in grouped(receivers):
            self.send(name, receiver, {column: values[chosen] for column, values in rows.items()})

    def send_by_hash(self, name: str, column: str, rows: Arrays) -> None:
        """Send all rows with one hash in this column to one part, lower hashes to lower parts."""
        hashes = rows[column]
        high = hashes >> 48 if hashes.dtype.kind == "u" else (hashes >> 48) + 2**15
        self.send_divided(name, high * self.plan.parts >> 16, rows)

    def hash_range(self) -> tuple[int, int]:
        """The lowest and the highest signed hash that `send_by_hash()` sends to this part."""
        low, above = (-(-n * 2**16 // self.plan.parts) for n in (self.number, self.number + 1))
        return (low << 48) - 2**63, (above << 48) - 2**63 - 1

    @cached_property
    def starts(self) -> Indexes:
        """The position of the first record of each part, and then the number of records."""
        return np.cumsum([0, *self.results("read")])

    def holder_of(self, positions: Indexes) -> Indexes:
        """The part that has read each of these records."""
        return np.searchsorted(self.starts, positions, side="right") - 1

    def count(self, **amounts: int) -> None:
        """Add to the scan's totals. Call it in the transaction that made the change."""
        if totals := {name: F(name) + amount for name, amount in amounts.items() if amount}:
            Scan.objects.filter(pk=self.scan.pk).update(**totals)


def joined(pieces: Sequence[Mapping[str, Any]]) -> Arrays:
    """Put pieces with the same columns end to end. Without any, the result is empty."""
    return {name: np.concatenate([p[name] for p in pieces]) for name in pieces[0]} if pieces else {}


def grouped(numbers: Indexes) -> Iterator[tuple[int, Indexes]]:
    """Each part number that occurs, with the places where it does, in order."""
    order, start = np.argsort(numbers.astype(np.uint16), kind="stable"), 0
    for number, size in enumerate(np.bincount(numbers.astype(np.intp)).tolist()):
        if size:
            yield number, order[start : (start := start + size)]


def objects(values: Sequence[Any]) -> Any:
    """An array for a piece, of any values that JSON can hold."""
    return np.fromiter(values, object, len(values))
