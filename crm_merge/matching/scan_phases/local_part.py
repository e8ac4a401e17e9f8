"""Doing all the parts of a phase in this process, without storing anything in the database."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from crm_merge.matching.config import MatchConfig
from crm_merge.matching.scan_phases.part import Part, ScanPlan
from crm_merge.models import Scan
from crm_merge.storage import scan_pieces
from crm_merge.storage.transactions import atomically
from merge_rules.matching.hashing import Arrays


class LocalPart(Part):
    """Stands for each part in turn. Its pieces wait in `file` or, without one, in memory."""

    def __init__(
        self, scan: Scan, plan: ScanPlan, config: MatchConfig, file: IO[bytes] | None = None
    ) -> None:
        super().__init__(scan, plan, config, 0)
        self._file = file
        #: By name and receiver: each sender, with a function that returns its piece.
        self._pieces: dict[tuple[str, int], list[tuple[int, Callable[[], Arrays]]]]
        self._pieces = defaultdict(list)
        self._results: dict[str, list[int]] = defaultdict(list)

    def run_phase(self, name: str, run: Callable[[Part], int | None], parts: int) -> None:
        for self.number in range(parts):
            self._results[name].append(run(self) or 0)

    def send(self, name: str, to: int, piece: Arrays) -> None:
        load: Callable[[], Arrays] = piece.copy
        if self._file:
            start = self._file.seek(0, 2)
            length = self._file.write(scan_pieces.dump(piece, self.config.reads_encrypted))
            load = partial(self._load, self._file, start, length)
        self._pieces[name, to].append((self.number, load))

    def _load(self, file: IO[bytes], start: int, length: int) -> Arrays:
        file.seek(start)
        return scan_pieces.load(file.read(length), self.config.reads_encrypted)

    def read(self, name: str, to: int | None = None) -> Iterator[tuple[int, Arrays]]:
        for sender, load in self._pieces[name, self.number if to is None else to]:
            yield sender, load()

    def drop(self, name: str) -> None:
        self._pieces.pop((name, self.number), None)

    def results(self, phase: str) -> list[int]:
        return self._results[phase]

    def write(self, work: Callable[[], object]) -> None:
        atomically(work)
