"""Comparing two models' records a part at a time, so that memory does not grow with the tables.

It runs the phases of a scan in this process, on both models' rows under their shared rules. The
pieces that the parts exchange wait in a temporary file.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from tempfile import SpooledTemporaryFile
from types import SimpleNamespace
from typing import IO, cast

import numpy as np

from crm_merge.matching.config import MatchConfig
from crm_merge.matching.scan_phases import clustering, comparing, planning, reading
from crm_merge.matching.scan_phases.part import Part, ScanPlan, objects
from crm_merge.models import Scan
from crm_merge.storage import scan_pieces
from merge_rules.matching import (
    MatchRules,
    RecordTable,
    Row,
    Statistics,
    block,
    table_arrays,
)
from merge_rules.matching.hashing import Arrays, Indexes

_BYTES_IN_MEMORY = 2**24
#: The phases between reading and `_matching_records()`: the name by which later ones ask for its
#: results, the function, and whether only the first part runs it.
_PHASES: tuple[tuple[str, Callable[[Part], int | None], bool], ...] = (
    ("find pairs", comparing.find_pairs, False),
    ("collect pairs", comparing.collect_pairs, False),
    ("send records", comparing.send_records, False),
    ("count values", comparing.count_values, False),
    ("learn", comparing.learn, True),
    ("compare", comparing.compare, False),
    ("group", clustering.group, True),
    ("send members", clustering.send_members, False),
)


@dataclass(frozen=True, slots=True)
class MatchingRecords:
    """Some records in their order of reading, together with every record that matches them."""

    table: RecordTable
    keys: list[str]
    #: Where each record came among all the rows.
    positions: Indexes
    #: The pairs that match, by their places in `table`.
    pairs: tuple[Indexes, Indexes]


class SharedConfig(MatchConfig):
    """As much of a `MatchConfig` as the phases use. It keeps what they learn in memory."""

    def __init__(self, target: MatchConfig, rules: MatchRules) -> None:
        self.schema, self.rules = target.schema, rules

    def store_statistics(self, statistics: Statistics) -> None:
        self.statistics = statistics


class _FilePart(Part):
    """Each part in turn: set `number` before running a phase."""

    def __init__(self, config: MatchConfig, parts: int, file: IO[bytes], encrypt: bool) -> None:
        # The phases ask the plan only for the number of parts, and the scan for nothing.
        plan = cast(ScanPlan, SimpleNamespace(parts=parts))
        super().__init__(Scan(), plan, config, 0)
        self._file, self._encrypt = file, encrypt
        #: By name and receiver: the sender, start and length of each piece.
        self._places: dict[tuple[str, int], list[tuple[int, int, int]]] = defaultdict(list)
        self.returned: dict[str, list[int]] = defaultdict(list)

    def send(self, name: str, to: int, piece: Arrays) -> None:
        start = self._file.seek(0, 2)
        length = self._file.write(scan_pieces.dump(piece, self._encrypt))
        self._places[name, to].append((self.number, start, length))

    def read(self, name: str, to: int | None = None) -> Iterator[tuple[int, Arrays]]:
        for sender, start, length in self._places[name, self.number if to is None else to]:
            self._file.seek(start)
            yield sender, scan_pieces.load(self._file.read(length), self._encrypt)

    def drop(self, name: str) -> None:
        self._places.pop((name, self.number), None)

    def results(self, phase: str) -> list[int]:
        return self.returned[phase]

    def write(self, work: Callable[[], object]) -> None:
        work()


def matching_records(
    config: SharedConfig,
    rows: Iterator[tuple[str, Row]],
    expected: int,
    *,
    encrypt: bool,
) -> Iterator[MatchingRecords]:
    """Learn `config.statistics` from these keys and rows, and return those that match another."""
    parts = planning.parts_for(expected)
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        part = _FilePart(config, parts, file, encrypt)

        def read(part: Part) -> int:
            # The last part also takes the records that were added since they were counted.
            size = None if part.number == parts - 1 else expected // parts
            return _read(part, list(islice(rows, size)))

        for name, run, only_first in (("read", read, False), *_PHASES):
            for part.number in range(1 if only_first else parts):
                part.returned[name].append(run(part) or 0)
        for part.number in range(parts):
            if found := _matching_records(part):
                yield found


def _read(part: Part, rows: list[tuple[str, Row]]) -> int:
    table = RecordTable(part.config.rules, (row for _key, row in rows))
    part.send("record keys", part.number, {"key": objects([key for key, _row in rows])})
    rows.clear()
    reading.send_for_comparing(part, table)
    return len(table)


def _matching_records(part: Part) -> MatchingRecords | None:
    if not (matches := part.take_joined("grouped matches")):
        return None
    pieces = [piece for _sender, piece in part.take("member records")]
    positions, keys = (np.concatenate([p[name] for p in pieces]) for name in ("positions", "keys"))
    left, right = np.searchsorted(positions, block.unpacked(np.sort(matches["pair"])))
    table = table_arrays.from_arrays(part.config.rules, pieces)
    return MatchingRecords(table, keys.tolist(), positions, (left, right))
