"""The keys under which a record is filed. Only records that share a key are compared.

A key depends on nothing but the record and the rules, so stored keys stay valid as the table
changes. Most keys join one value with one part of the name: whichever field has the typo, some
key avoids it.
"""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from jellyfish import metaphone
from numpy.typing import NDArray

from merge_rules.matching import hashing
from merge_rules.matching.hashing import Hashes
from merge_rules.matching.table import Column, Table

_NONE = np.uint64(0)
_WITH_A_NAME = ("birthdate", "postal_code", "city", "company")
_ALONE = ("street", "birthdate", "website", "identifier", "text")


def stored_keys(table: Table) -> NDArray[np.int64]:
    """A row of keys for each record, signed as databases want them. 0 fills the gaps."""
    families = chain(keys_of(table), exact_keys_of(table))
    columns = [keys for family in families for keys in family]
    keys = np.array(columns, np.uint64).reshape(len(columns), len(table)).T.view(np.int64)
    keys.sort(axis=1)
    keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = 0
    return keys


def keys_of(table: Table) -> Iterator[list[Hashes]]:
    """Families of keys. Each array has one key per record, or 0 where the record has none."""
    for name, aspect in table.aspects.items():
        columns = table.columns[name]
        if aspect.kind == "email":
            yield [_key(table, name, _reduced(c, lambda t: t.replace(".", ""))) for c in columns]
        if aspect.kind in _ALONE:
            yield [_key(table, name, column.hashes) for column in columns]
        if aspect.kind == "phone":
            yield [_key(table, name, _reduced(c, lambda digits: digits[-7:])) for c in columns]
    yield from _person_keys(table) if "last_name" in table.columns else _other_keys(table)


def exact_keys_of(table: Table) -> Iterator[list[Hashes]]:
    return ([hashes] for hashes in table.exact)


def _person_keys(table: Table) -> Iterator[list[Hashes]]:
    (first,), (last,) = table.columns["first_name"], table.columns["last_name"]
    sounds = hashing.of_texts(metaphone(text) or text for text in first.vocabulary.texts)
    one, two = sounds[first.codes], sounds[last.codes]
    yield [_key(table, "name", np.minimum(one, two), np.maximum(one, two))]
    starts = hashing.of_texts(text[:3] for text in first.vocabulary.texts)
    parts = [starts[first.codes], starts[last.codes]]
    yield from _anchored(table, _WITH_A_NAME, parts)
    # The domain of a work address stands in for a missing company.
    employed = np.any([column.filled for column in table.columns.get("company", ())], axis=0)
    yield from _anchored(table, ("email_domain",), [np.where(employed, _NONE, p) for p in parts])


def _other_keys(table: Table) -> Iterator[list[Hashes]]:
    for name, aspect in table.aspects.items():
        if aspect.kind in ("company", "text"):
            columns = table.columns[name]
            yield [_key(table, f"{name} start", _reduced(c, lambda t: t[:6])) for c in columns]
            yield [_key(table, f"{name} sound", _reduced(c, metaphone)) for c in columns]
            starts = [_reduced(column, lambda text: text[:3]) for column in columns]
            yield from _anchored(table, ("postal_code", "city"), starts)


def _anchored(
    table: Table, anchors: tuple[str, ...], parts: list[Hashes]
) -> Iterator[list[Hashes]]:
    for anchor in anchors:
        if columns := table.columns.get(anchor):
            yield [_key(table, f"{anchor} and", c.hashes, part) for c in columns for part in parts]


def _reduced(column: Column, reduce: Callable[[str], str]) -> Hashes:
    return hashing.of_texts(map(reduce, column.vocabulary.texts[column.codes]))


def _key(table: Table, family: str, *parts: Hashes) -> Hashes:
    complete = np.minimum.reduce(parts) != 0
    return np.where(complete, hashing.mix(hashing.label(family), table.scopes, *parts), _NONE)
