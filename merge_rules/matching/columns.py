"""One field's values for many records, as numbers."""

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

    def __init__(self, texts: list[str]) -> None:
        self.texts = np.array(texts, dtype=object)
        self.hashes = hashing.of_texts(texts)

    @cached_property
    def lengths(self) -> Indexes:
        return np.fromiter(map(len, self.texts), np.int16, len(self.texts))


@dataclass(frozen=True, slots=True)
class Column:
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

    def texts_of(self, records: Indexes) -> Objects:
        return self.vocabulary.texts[self.codes[records]]

    def details_of(self, records: Indexes) -> Objects:
        return self.details[self.detail_codes[records]]

    def part(self, positions: Indexes) -> Self:
        return replace(self, codes=self.codes[positions], detail_codes=self.detail_codes[positions])
