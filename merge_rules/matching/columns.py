"""One field's values for many records, as numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Flags, Hashes, Indexes

Objects = NDArray[Any]


class Vocabulary:
    """The distinct values of one pool. Code 0 is the empty value."""

    def __init__(self, texts: list[str] | Objects, hashes: Hashes | None = None) -> None:
        self.texts = np.array(texts, dtype=object)
        self.hashes = hashing.of_texts(texts) if hashes is None else hashes
        self._reductions: dict[Callable[[str], str], Hashes] = {}

    def reduced(self, reduce: Callable[[str], str]) -> Hashes:
        """The hash of what `reduce` makes of each value. It is worked out once for a function."""
        if reduce not in self._reductions:
            self._reductions[reduce] = hashing.of_texts(map(reduce, self.texts))
        return self._reductions[reduce]

    @cached_property
    def ends(self) -> Indexes:
        """Two rows: a checksum of the first two characters of each value, and of the last three."""
        starts, ends = (
            [hash(text[part]) for text in self.texts] for part in (slice(2), slice(-3, None))
        )
        return np.array([starts, ends], np.int64).astype(np.int32)

    @cached_property
    def lengths(self) -> Indexes:
        return np.fromiter(map(len, self.texts), np.int16, len(self.texts))


@dataclass(frozen=True, slots=True)
class ValueColumn:
    """One field's value for every record, as codes into a vocabulary."""

    field: str
    kind: str
    codes: Indexes
    vocabulary: Vocabulary
    #: What was read beside each value but is not scored, as codes into `details`. 0 is None.
    detail_codes: Indexes
    details: Objects

    @property
    def hashes(self) -> Hashes:
        return self.vocabulary.hashes[self.codes]

    @property
    def filled(self) -> Flags:
        return np.asarray(self.codes != 0)

    def reduced(self, reduce: Callable[[str], str]) -> Hashes:
        """The hash of what `reduce` makes of each record's value."""
        return self.vocabulary.reduced(reduce)[self.codes]

    def texts_of(self, records: Indexes) -> Objects:
        return self.vocabulary.texts[self.codes[records]]

    def details_of(self, records: Indexes) -> Objects:
        return self.details[self.detail_codes[records]]

    def part(self, positions: Indexes) -> Self:
        return replace(self, codes=self.codes[positions], detail_codes=self.detail_codes[positions])
