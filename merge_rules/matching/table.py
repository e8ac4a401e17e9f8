"""Records in normalised, columnar form: a few bytes for each value, so that millions fit."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from datetime import date
from functools import lru_cache, partial
from itertools import count, islice, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from merge_rules.matching import hashing, normalise, person_names
from merge_rules.matching.aspects import NAME_PARTS
from merge_rules.matching.columns import ValueColumn, Vocabulary
from merge_rules.matching.hashing import Hashes, Indexes
from merge_rules.matching.normalise import Reader
from merge_rules.matching.profiles import aspects_of, profile_of
from merge_rules.matching.rules import NAME_KINDS, FieldRule, MatchRules
from merge_rules.placeholders import placeholder_test
from merge_rules.text import joined

#: A record's scope, then its values in the order of `MatchRules.field_names`.
Row = Sequence[object]
_CHUNK = 30_000
_SCOPE = FieldRule(field="scope", kind="value")
_BLANKS = (None, "")
_BLANK_NUMBERS = dict.fromkeys(_BLANKS, 0)
_NO_CODES, _NO_DETAILS, _BYTE = np.zeros(0, np.int32), np.array([None]), np.dtype(np.uint8)
#: Where a gender is looked for, best first.
_GENDER_READERS: dict[str, Reader] = {
    "gender": person_names.read_gender,
    "salutation": person_names.gender_in_salutation,
    "job_title": person_names.gender_in_job_title,
}


class RecordTable:
    """Rows, read once and normalised. Records are known by their position."""

    def __init__(self, rules: MatchRules, rows: Iterable[Row]) -> None:
        layout = _layout_of(rules)
        self.rules, self.profile, self.aspects = rules, layout.profile, layout.aspects
        reader = _RowReader(layout)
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


class _Typed(NamedTuple):
    """One field of some rows: its distinct texts, the empty one first, and which each row has."""

    texts: list[str]
    places: Indexes

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        if values[0] in _BLANKS and values.count(values[0]) == len(values):
            return cls([""], np.zeros(len(values), np.int32))
        numbers: dict[Any, int] = defaultdict(count(1).__next__, _BLANK_NUMBERS)
        try:
            places = _numbered(values, numbers)
            del numbers[None]
            types = set(map(type, numbers))
        except TypeError:  # A list or a dict, from a JSON field.
            types = {object}
        # Values of other types can be equal and yet be written differently, as 1 and 1.0 are.
        if not types <= {str, date}:
            return cls.of([v if type(v) is str else normalise.as_text(v) for v in values])
        is_short = date not in types and max(map(len, numbers)) <= normalise.MAX_LENGTH
        return cls(list(map(str.strip if is_short else normalise.as_text, numbers)), places)

    def spread(self, values: Sequence[str]) -> list[str]:
        """Given a value for each distinct text, return the value for each row."""
        return list(map(values.__getitem__, self.places.tolist()))


def _numbered(values: Sequence[Any], numbers: Mapping[Any, int]) -> Indexes:
    return np.fromiter(map(numbers.__getitem__, values), np.int32, len(values))


def _numbering(first: Hashable) -> dict[Any, int]:
    """A dict that gives `first` the number 0, and every new key the next number."""
    return defaultdict(count(1).__next__, {first: 0})


class _FieldReader:
    """Gives the normal forms of one field's texts."""

    def __init__(self, read: Reader, rule: FieldRule, *, checked: bool) -> None:
        self.read = read
        self.is_placeholder = placeholder_test(rule.kind) if checked else None
        found = map(read, rule.ignore)
        self.ignored = {each[0] if isinstance(each, tuple) else each for each in found}
        # An entry that starts with "@" stands for every address at that domain.
        self.domains = tuple(entry.lower() for entry in rule.ignore if entry.startswith("@"))

    def __call__(self, texts: list[str]) -> tuple[Sequence[str], Sequence[Hashable]]:
        """Return each text's normal form, and each one's detail if the field has details."""
        if len(texts) == 1:
            return texts, ()
        read, is_placeholder = self.read, self.is_placeholder
        values: list[Any]
        if is_placeholder:
            values = [read(text) if text and not is_placeholder(text) else "" for text in texts]
        else:
            values = [read(text) if text else "" for text in texts]
        details = []
        if tuple in map(type, values):
            details = [each[1] if each else None for each in values]
            values = [each and each[0] for each in values]
        if self.ignored:
            values = ["" if v in self.ignored or v.endswith(self.domains) else v for v in values]
        if any(details):
            return values, [(v and d) or None for v, d in zip(values, details, strict=True)]
        return values, ()


class _Layout:
    """How rows with some rules are read. It is worked out once, because tables are often tiny."""

    def __init__(self, rules: MatchRules) -> None:
        self.profile, self.aspects = profile_of(rules), aspects_of(rules)
        self.field_names = rules.field_names
        named = {rule.kind: rule for rule in rules.fields if rule.kind in NAME_KINDS}
        self.name_rules = [named.get(kind) for kind in NAME_KINDS]
        self.gender_readers = [
            (rule.field, _FieldReader(read, rule, checked=False))
            for kind, read in _GENDER_READERS.items()
            for rule in rules.fields
            if rule.kind == kind and rule.weight
        ]
        #: Each column's aspect or exact rule, and its field.
        self.columns = [
            (aspect.name, rule)
            for aspect in self.aspects.values()
            if aspect.name not in NAME_PARTS
            for rule in aspect.rules
        ]
        described = {rule.field: rule for rule in rules.fields}
        self.columns += [
            (f"exact:{number}", described.get(field) or FieldRule(field=field, kind="value"))
            for number, exact in enumerate(rules.exact)
            for field in exact.fields
        ]
        self.readers: dict[str, _FieldReader] = {}
        for _owner, rule in self.columns:
            read = self.profile.readers.get(rule.kind, joined)
            reader = _FieldReader(
                read if rule.field in described else normalise.undescribed,
                rule,
                checked=rule.kind not in normalise.UNCHECKED,
            )
            self.readers.setdefault(rule.field, reader)


_layout_of = lru_cache(maxsize=64)(_Layout)


class _Slot:
    """A column while it is being read."""

    def __init__(self, owner: str, rule: FieldRule, pool: dict[str, int]) -> None:
        self.owner, self.rule, self.pool = owner, rule, pool
        self.details: dict[Hashable, int] = {}
        self.size = 0
        self.codes: list[Indexes] = []
        #: By the position of the first row, for the chunks that have details.
        self.detail_codes: dict[int, Indexes] = {}

    def add(
        self, values: Sequence[str], details: Sequence[Hashable] = (), places: Indexes | None = None
    ) -> None:
        """Add rows. With `places`, the values and details are the distinct ones."""
        if places is None:
            codes = _numbered(values, self.pool)
        else:
            codes = _numbered(values, self.pool)[places] if len(values) > 1 else places
        if any(details):
            self.details = self.details or _numbering(None)
            found = _numbered(details, self.details)
            self.detail_codes[self.size] = found if places is None else found[places]
        self.codes.append(codes)
        self.size += len(codes)

    def column(self, vocabulary: Vocabulary) -> ValueColumn:
        codes = self.codes[0] if len(self.codes) == 1 else np.concatenate([_NO_CODES, *self.codes])
        details, dtype = _NO_DETAILS, _BYTE
        if self.details:
            details = np.fromiter(self.details, object, len(self.details))
            dtype = np.min_scalar_type(len(details))
        detail_codes = np.zeros(self.size, dtype)
        for start, found in self.detail_codes.items():
            detail_codes[start : start + len(found)] = found
        return ValueColumn(
            self.rule.field, self.rule.kind, codes, vocabulary, detail_codes, details
        )


class _RowReader:
    def __init__(self, layout: _Layout) -> None:
        self.layout, aspects = layout, layout.aspects
        self.pools: dict[str, dict[str, int]] = defaultdict(partial(_numbering, ""))
        self.scope = _Slot("scope", _SCOPE, self.pools["scope"])
        self.name_slots = {
            part: _Slot(part, aspects[part].rules[0], self.pools[aspects[part].pool])
            for part in NAME_PARTS
            if part in aspects
        }
        self.slots = [_Slot(owner, rule, self.pools[owner]) for owner, rule in layout.columns]

    def read(self, rows: list[Row]) -> None:
        scopes, *columns = zip(*rows, strict=True)
        typed = dict(zip(self.layout.field_names, map(_Typed.of, columns), strict=True))
        self.scope.add(["" if scope is None else str(scope) for scope in scopes])
        forms = {field: read(typed[field].texts) for field, read in self.layout.readers.items()}
        for slot in self.slots:
            values, details = forms[slot.rule.field]
            if slot.rule.kind == "email" and slot.owner in ("email_domain", "website"):
                values = list(map(self.layout.profile.email_domain, values))
            slot.add(values, details, typed[slot.rule.field].places)
        if self.name_slots:
            self._read_names(typed, len(rows))

    def _read_names(self, typed: Mapping[str, _Typed], size: int) -> None:
        fields = [
            _name_field(rule, typed[rule.field]) if rule else repeat("", size)
            for rule in self.layout.name_rules
        ]
        genders = [""] * size
        for field, read in self.layout.gender_readers:
            if any(found := read(typed[field].texts)[0]):
                pairs = zip(genders, typed[field].spread(found), strict=True)
                genders = [gender or other for gender, other in pairs]
        *parts, given, family = zip(*map(person_names.read_name, *fields, genders), strict=True)
        spellings = {"first_name": given, "last_name": family}
        for part, texts in zip(NAME_PARTS, parts, strict=True):
            if part in self.name_slots:
                self.name_slots[part].add(texts, spellings.get(part, ()))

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


def _name_field(rule: FieldRule, typed: _Typed) -> list[str]:
    """A name field of each row as it was typed, without the values to ignore."""
    if ignored := set(map(joined, rule.ignore)):
        return typed.spread(["" if joined(text) in ignored else text for text in typed.texts])
    return typed.spread(typed.texts)
