"""Records in normalised, columnar form: a few bytes for each value, so that millions fit."""

from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from itertools import islice, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from merge_rules.matching import hashing, normalise, person_names
from merge_rules.matching.aspects import NAME_PARTS, Aspect
from merge_rules.matching.columns import ValueColumn, Vocabulary
from merge_rules.matching.hashing import Hashes, Indexes
from merge_rules.matching.normalise import Reader
from merge_rules.matching.profiles import Profile, aspects_of, profile_of
from merge_rules.matching.rules import NAME_KINDS, FieldRule, MatchRules
from merge_rules.placeholders import placeholder_test
from merge_rules.text import joined

#: A record's scope, then its values in the order of `MatchRules.field_names`.
Row = Sequence[object]
_CHUNK = 20_000
#: Where a gender is looked for, best first.
_GENDER_READERS: dict[str, Reader] = {
    "gender": person_names.read_gender,
    "salutation": person_names.gender_in_salutation,
    "job_title": person_names.gender_in_job_title,
}


class RecordTable:
    """Rows, read once and normalised. Records are known by their position."""

    def __init__(self, rules: MatchRules, rows: Iterable[Row]) -> None:
        self.rules = rules
        self.profile = profile_of(rules)
        self.aspects = aspects_of(rules)
        reader = _RowReader(rules, self.profile, self.aspects)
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
            name: [column.part(positions) for column in columns]
            for name, columns in self.columns.items()
        }
        return part

    def columns_of(self, *kinds: str) -> list[ValueColumn]:
        """The columns of every aspect of these kinds."""
        names = (name for name, aspect in self.aspects.items() if aspect.kind in kinds)
        return [column for name in names for column in self.columns[name]]

    def _exact(self, number: int) -> Hashes:
        columns = self.columns.pop(f"exact:{number}")
        salt = hashing.label("exact:" + ",".join(column.field for column in columns))
        # Two flats in one building, or two extensions of one number, are not the same value.
        details = [
            hashing.of_texts(map(_exact_detail, column.details))[column.detail_codes]
            for column in columns
            if column.kind in ("street", "phone", "mobile", "website")
        ]
        values = [c.reduced(joined) if c.kind == "company" else c.hashes for c in columns]
        mixed = hashing.mix(salt, self.scopes, *values, *details)
        return np.where(np.all([column.filled for column in columns], axis=0), mixed, np.uint64(0))


def _exact_detail(detail: str | tuple[str, str, str] | None) -> str:
    return detail[1] if isinstance(detail, tuple) else detail or ""


class _NormalForms(NamedTuple):
    """The normal form of each distinct typed value, and the details of those that have one."""

    values: dict[str, str]
    details: dict[str, Hashable]


class _Slot:
    """A column while it is being read."""

    def __init__(self, owner: str, rule: FieldRule, pool: dict[str, int]) -> None:
        self.owner, self.rule, self.pool = owner, rule, pool
        self.codes, self.detail_codes = array("i"), array("i")
        self.details: dict[Hashable, int] = {None: 0}

    def extend(self, texts: Iterable[str], details: Iterable[Hashable] = ()) -> None:
        pool, known = self.pool, self.details
        self.codes.fromlist([pool.setdefault(text, len(pool)) if text else 0 for text in texts])
        self.detail_codes.fromlist([known.setdefault(d, len(known)) if d else 0 for d in details])

    def read(self, typed: Sequence[str], readings: _NormalForms) -> None:
        """Add typed values, given the reading of each distinct one."""
        pool, known = self.pool, self.details
        values = map(readings.values.__getitem__, typed)
        self.codes.fromlist([pool.setdefault(value, len(pool)) for value in values])
        if readings.details:
            details = {t: known.setdefault(d, len(known)) for t, d in readings.details.items()}
            self._pad(len(self.codes) - len(typed))
            self.detail_codes.fromlist([details.get(text, 0) for text in typed])

    def _pad(self, size: int) -> None:
        self.detail_codes.extend(repeat(0, size - len(self.detail_codes)))

    def column(self, vocabulary: Vocabulary) -> ValueColumn:
        codes = np.array(self.codes, dtype=np.int32)
        detail_codes: Indexes = np.zeros(len(codes), np.uint8)
        if len(self.details) > 1:
            self._pad(len(codes))
            detail_codes = np.array(self.detail_codes, np.min_scalar_type(len(self.details)))
        details = np.fromiter(self.details, object, len(self.details))
        return ValueColumn(
            self.rule.field, self.rule.kind, codes, vocabulary, detail_codes, details
        )


class _RowReader:
    def __init__(self, rules: MatchRules, profile: Profile, aspects: Mapping[str, Aspect]) -> None:
        self.rules, self.profile = rules, profile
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
        self.described = {rule.field: rule for rule in rules.fields}
        for number, exact in enumerate(rules.exact):
            for field in exact.fields:
                rule = self.described.get(field) or FieldRule(field=field, kind="value")
                self.slots.append(self._slot(f"exact:{number}", rule))

    def _slot(self, owner: str, rule: FieldRule, pool: str = "") -> _Slot:
        return _Slot(owner, rule, self.pools.setdefault(pool or owner, {"": 0}))

    def read(self, rows: list[Row]) -> None:
        scopes, *values = zip(*rows, strict=True)
        typed = {
            field: _texts(column)
            for field, column in zip(self.rules.field_names, values, strict=True)
        }
        self.scope.extend("" if scope is None else str(scope) for scope in scopes)
        done: dict[str, _NormalForms] = {}
        for slot in self.slots:
            field = slot.rule.field
            if field not in done:
                done[field] = _readings(typed[field], self._reader(slot.rule), slot.rule)
            readings = done[field]
            if slot.rule.kind == "email" and slot.owner in ("email_domain", "website"):
                domain = self.profile.email_domain
                readings = _NormalForms(
                    {t: domain(value) for t, value in readings.values.items()}, {}
                )
            slot.read(typed[field], readings)
        if self.name_slots:
            self._read_names(typed, len(rows))

    def _reader(self, rule: FieldRule) -> Reader:
        if rule.field not in self.described:
            return normalise.undescribed
        return self.profile.readers.get(rule.kind, joined)

    def _read_names(self, typed: Mapping[str, Sequence[str]], size: int) -> None:
        fields = [self._name_field(self.name_rules.get(kind), typed, size) for kind in NAME_KINDS]
        genders = [""] * size
        for kind, read in _GENDER_READERS.items():
            for rule in self.rules.fields:
                if rule.kind == kind and rule.weight:
                    found = _readings(typed[rule.field], read, rule, placeholders=False).values
                    if any(found.values()):
                        pairs = zip(genders, typed[rule.field], strict=True)
                        genders = [gender or found[text] for gender, text in pairs]
        *parts, given, family = zip(*map(person_names.read_name, *fields, genders), strict=True)
        spellings = {"first_name": given, "last_name": family}
        for part, texts in zip(NAME_PARTS, parts, strict=True):
            if part in self.name_slots:
                self.name_slots[part].extend(texts, spellings.get(part, ()))

    @staticmethod
    def _name_field(
        rule: FieldRule | None, typed: Mapping[str, Sequence[str]], size: int
    ) -> Iterable[str]:
        """A name field as it was typed, without the values to ignore."""
        if rule is None:
            return repeat("", size)
        texts = map(normalise.as_text, typed[rule.field])
        if ignored := set(map(joined, rule.ignore)):
            return ("" if joined(text) in ignored else text for text in texts)
        return texts

    def finish(self) -> dict[str, list[ValueColumn]]:
        vocabularies = {}
        for pool in self.pools.values():
            texts = list(pool)
            pool.clear()
            vocabularies[id(pool)] = Vocabulary(texts)
        columns: dict[str, list[ValueColumn]] = {}
        for slot in (self.scope, *self.name_slots.values(), *self.slots):
            columns.setdefault(slot.owner, []).append(slot.column(vocabularies[id(slot.pool)]))
        return columns


def _texts(values: Sequence[Any]) -> Sequence[str]:
    return [value if type(value) is str else normalise.as_text(value) for value in values]


def _readings(
    typed: Sequence[str], read: Reader, rule: FieldRule, placeholders: bool = True
) -> _NormalForms:
    checked = placeholders and rule.kind not in normalise.UNCHECKED
    is_placeholder = placeholder_test(rule.kind)
    ignored = {each[0] if isinstance(each, tuple) else each for each in map(read, rule.ignore)}
    # An entry that starts with "@" stands for every address at that domain.
    domains = tuple(entry.lower() for entry in rule.ignore if entry.startswith("@"))
    values, details = dict.fromkeys(typed, ""), {}
    for text in values:
        value = text.strip() if len(text) <= normalise.MAX_LENGTH else normalise.as_text(text)
        if not value or (checked and is_placeholder(value)):
            continue
        found, detail = read(value), None
        if isinstance(found, tuple):
            found, detail = found
        if not found or (rule.ignore and (found in ignored or found.endswith(domains))):
            continue
        values[text] = found
        if detail:
            details[text] = detail
    return _NormalForms(values, details)
