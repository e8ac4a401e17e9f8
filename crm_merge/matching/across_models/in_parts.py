"""Comparing two models' records a part at a time, so that memory does not grow with the tables.

It runs the phases of a scan in this process, on both models' rows under their shared rules. The
pieces that the parts exchange wait in a temporary file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from tempfile import SpooledTemporaryFile
from types import SimpleNamespace
from typing import cast

import numpy as np

from crm_merge.matching.config import MatchConfig
from crm_merge.matching.scan_phases import clustering, comparing, planning, reading
from crm_merge.matching.scan_phases.local_part import LocalPart
from crm_merge.matching.scan_phases.part import Part, ScanPlan, objects
from crm_merge.models import Scan
from merge_rules.matching import (
    MatchRules,
    RecordTable,
    Row,
    Statistics,
    block,
    table_arrays,
)
from merge_rules.matching.hashing import Indexes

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

    def __init__(self, target: MatchConfig, rules: MatchRules, encrypted: bool) -> None:
        self.schema, self.rules, self._encrypted = target.schema, rules, encrypted

    @property
    def reads_encrypted(self) -> bool:
        return self._encrypted

    def store_statistics(self, statistics: Statistics) -> None:
        self.statistics = statistics


def matching_records(
    config: SharedConfig, rows: Iterator[tuple[str, Row]], expected: int
) -> Iterator[MatchingRecords]:
    """Learn `config.statistics` from these keys and rows, and return those that match another."""
    parts = planning.parts_for(expected)
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        # The phases ask the plan only for the number of parts, and the scan for nothing.
        plan = cast(ScanPlan, SimpleNamespace(parts=parts))
        part = LocalPart(Scan(), plan, config, file if parts > 1 else None)

        def read(part: Part) -> int:
            # The last part also takes the records that were added since they were counted.
            size = None if part.number == parts - 1 else expected // parts
            return _read(part, list(islice(rows, size)))

        for name, run, only_first in (("read", read, False), *_PHASES):
            part.run_phase(name, run, 1 if only_first else parts)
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
