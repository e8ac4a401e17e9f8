"""Records in normalised, columnar form: a few bytes for each value, so that millions fit."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from typing import Self

import numpy as np

from merge_rules.matching import hashing, names, normalise
from merge_rules.matching.aspects import NAME_PARTS, Aspect, aspects_of
from merge_rules.matching.hashing import Flags, Hashes, Indexes
from merge_rules.matching.rules import NAME_KINDS, FieldRule, MatchRules

#: A record's scope, then its values in the order of `MatchRules.field_names`.
Row = Sequence[object]
_CHUNK = 20_000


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

    @property
    def hashes(self) -> Hashes:
        return self.vocabulary.hashes[self.codes]

    @property
    def filled(self) -> Flags:
        return np.asarray(self.codes != 0)


class Table:
    """Rows, read once and normalised. Records are known by their position."""

    def __init__(self, rules: MatchRules, rows: Iterable[Row]) -> None:
        self.rules = rules
        self.aspects = aspects_of(rules)
        reader = _Reader(rules, self.aspects)
        remaining = iter(rows)
        while chunk := list(islice(remaining, _CHUNK)):
            reader.read(chunk)
        self.columns = reader.finish()
        (scope,) = self.columns.pop("scope")
        self.scopes = scope.hashes
        #: Per exact rule, a hash of each record's values, or 0 where one is missing.
        self.exact = [self._exact(number) for number in range(len(rules.exact))]

    def __len__(self) -> int:
        return len(self.scopes)

    def part(self, positions: Indexes) -> Self:
        """The table of just these records."""
        part = copy(self)
        part.scopes = self.scopes[positions]
        part.exact = [hashes[positions] for hashes in self.exact]
        part.columns = {
            name: [replace(column, codes=column.codes[positions]) for column in columns]
            for name, columns in self.columns.items()
        }
        return part

    def _exact(self, number: int) -> Hashes:
        columns = self.columns.pop(f"exact:{number}")
        salt = hashing.label("exact:" + ",".join(column.field for column in columns))
        mixed = hashing.mix(salt, self.scopes, *(column.hashes for column in columns))
        return np.where(np.all([column.filled for column in columns], axis=0), mixed, np.uint64(0))


class _Slot:
    """A column while it is being read."""

    def __init__(self, owner: str, rule: FieldRule, pool: dict[str, int]) -> None:
        self.owner, self.rule, self.pool = owner, rule, pool
        kind = owner if owner == "email_domain" else rule.kind
        self.clean = normalise.BY_KIND.get(kind, normalise.text)
        self.codes = array("i")

    def extend(self, texts: Iterable[str]) -> None:
        pool = self.pool
        self.codes.fromlist([pool.setdefault(text, len(pool)) if text else 0 for text in texts])


class _Reader:
    def __init__(self, rules: MatchRules, aspects: Mapping[str, Aspect]) -> None:
        self.field_names = rules.field_names
        self.pools: dict[str, dict[str, int]] = {}
        self.name_rules = {rule.kind: rule for rule in rules.fields if rule.kind in NAME_KINDS}
        self.scope = self._slot("scope", FieldRule(field="scope", kind="value"))
        self.name_slots = {
            part: self._slot(part, aspects[part].rules[0], aspects[part].pool)
            for part in NAME_PARTS
            if part in aspects
        }
        self.slots = [
            self._slot(aspect.name, rule)
            for aspect in aspects.values()
            if aspect.name not in NAME_PARTS
            for rule in aspect.rules
        ]
        described = {rule.field: rule for rule in rules.fields}
        for number, exact in enumerate(rules.exact):
            for field in exact.fields:
                rule = described.get(field) or FieldRule(field=field, kind="value")
                self.slots.append(self._slot(f"exact:{number}", rule))
                if field not in described:
                    self.slots[-1].clean = normalise.undescribed

    def _slot(self, owner: str, rule: FieldRule, pool: str = "") -> _Slot:
        return _Slot(owner, rule, self.pools.setdefault(pool or owner, {"": 0}))

    def read(self, rows: list[Row]) -> None:
        scopes, *values = zip(*rows, strict=True)
        by_field = dict(zip(self.field_names, values, strict=True))
        self.scope.extend("" if scope is None else str(scope) for scope in scopes)
        for slot in self.slots:
            slot.extend(_cleaned(by_field[slot.rule.field], slot.clean, slot.rule.ignore))
        if self.name_slots:
            typed = [self._typed(kind, by_field, len(rows)) for kind in NAME_KINDS]
            parts = zip(*map(names.parse, *typed), strict=True)
            for part, texts in zip(NAME_PARTS, parts, strict=True):
                if part in self.name_slots:
                    self.name_slots[part].extend(texts)

    def _typed(self, kind: str, by_field: Mapping[str, Row], size: int) -> Iterable[str]:
        """A name field as it was typed, without the values to ignore."""
        rule = self.name_rules.get(kind)
        if rule is None:
            return repeat("", size)
        texts = map(normalise.as_text, by_field[rule.field])
        if ignored := set(map(normalise.text, rule.ignore)):
            return ("" if normalise.text(text) in ignored else text for text in texts)
        return texts

    def finish(self) -> dict[str, list[Column]]:
        vocabularies = {}
        for pool in self.pools.values():
            texts = list(pool)
            pool.clear()
            vocabularies[id(pool)] = Vocabulary(texts)
        columns: dict[str, list[Column]] = {}
        for slot in (self.scope, *self.name_slots.values(), *self.slots):
            codes = np.array(slot.codes, dtype=np.int32)
            column = Column(slot.rule.field, slot.rule.kind, codes, vocabularies[id(slot.pool)])
            columns.setdefault(slot.owner, []).append(column)
        return columns


def _cleaned(values: Row, clean: Callable[[str], str], ignore: Sequence[str]) -> Iterator[str]:
    texts = [value if type(value) is str else normalise.as_text(value) for value in values]
    if not any(texts):
        return iter(texts)
    ignored = {*map(clean, ignore), *(clean(f"x{entry}") for entry in ignore if entry[:1] == "@")}
    # An entry such as "@example.com" stands for every address at that domain.
    domains = tuple(entry.lower() for entry in ignore if entry.startswith("@"))
    known = {"": ""}
    for text in set(texts) - {""}:
        result = clean(normalise.as_text(text))
        known[text] = "" if result in ignored or result.endswith(domains) else result
    return map(known.__getitem__, texts)
