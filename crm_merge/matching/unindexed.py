"""Finding candidates among the records that the match index may not know yet.

An import, `bulk_create()`, `update()` and SQL write rows without indexing them, and new match rules
outdate every key. Until the next scan, the check on save also searches the host's table for them.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from django.db import connection, models
from django.db.models import F, Func, Max, Q, QuerySet
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Collate

from crm_merge.matching.config import MatchConfig
from crm_merge.matching.derived_columns import DerivedColumn
from crm_merge.matching.records import MatchRecords
from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Field, Table, is_modified_time
from crm_merge.storage.reused_query import ReusedQuery
from merge_rules.matching import Row

#: A table of up to this many records is searched whole, which also finds rows that were updated.
SEARCHED_WHOLE = 10_000
MOST_FOUND = 100
#: How many rows have their derived columns worked out in one check.
_MOST_DERIVED = 1000

#: The points for a similar value of each kind. A value with at least `_POINTS_TO_FIND` makes its
#: row a candidate. The others only help to rank candidates.
_POINTS = {
    **dict.fromkeys(("exact", "email", "identifier"), 8),
    **dict.fromkeys(("phone", "birthdate", "street", "website"), 4),
    **dict.fromkeys(("name", "company", "text"), 2),
    **dict.fromkeys(("postal_code", "city"), 1),
}
_POINTS_TO_FIND = 2
#: Fields of these kinds are compared with each other, such as a mobile with a phone.
_FAMILIES = {"mobile": "phone", "first_name": "name", "last_name": "name", "full_name": "name"}


class _Condition(NamedTuple):
    """Any of these columns fits this LIKE pattern, whatever the case."""

    columns: tuple[str, ...]
    pattern: str
    points: int


class _Fits(Func):
    """Whether a row meets any of the conditions or, with `ranking`, the sum of their points.

    Django's own lookups escape the wildcards, and dozens of them take longer to build than to run.
    """

    def __init__(
        self, config: MatchConfig, conditions: list[_Condition], *, ranking: bool = False
    ) -> None:
        self.conditions, self.ranking = conditions, ranking
        self.names = list(dict.fromkeys(name for each in conditions for name in each.columns))
        stored = filter(None, (_stored_column(config.columns[name]) for name in self.names))
        super().__init__(
            *(_as_text(config.schema, column) for column in stored),
            output_field=models.IntegerField() if ranking else models.BooleanField(),
        )

    def as_sql(self, compiler: Any, connection: Any, *_args: Any, **_extra: Any) -> Any:
        like = "ILIKE" if connection.vendor == "postgresql" else "LIKE"
        texts = dict(zip(self.names, map(compiler.compile, self.source_expressions), strict=True))
        parts, parameters = [], []
        for columns, pattern, points in self.conditions:
            test = " OR ".join(f"{texts[name][0]} {like} %s" for name in columns)
            parts.append(f"CASE WHEN {test} THEN {points} ELSE 0 END" if self.ranking else test)
            parameters += [value for name in columns for value in (*texts[name][1], pattern)]
        return f"({(' + ' if self.ranking else ' OR ').join(parts)})", parameters


def high_water_mark(schema: Schema, records: int) -> str:
    """Return the value above which rows are newer than this scan, or "" to search all rows."""
    if records <= SEARCHED_WHOLE or (field := _increasing_field(schema)) is None:
        return ""
    highest = schema.table.query().aggregate(highest=Max(field.attname))["highest"]
    return "" if highest is None else str(highest)


@cache
def _increasing_field(schema: Schema) -> Field | None:
    """Return a field whose value is higher in each new row: a serial key, or a time stamp."""
    fields = schema.table.fields.values()
    serial = [f for f in fields if isinstance(f, models.fields.AutoFieldMixin)]
    times = [f for f in fields if isinstance(f, models.DateTimeField)]
    created = [f for f in times if f.auto_now_add]
    return next(iter([*serial, *created, *filter(is_modified_time, times)]), None)


def similar_rows(config: MatchConfig, row: Row) -> dict[str, Row]:
    """Return the possibly unindexed records that have values like this row's, by key."""
    if (missing := maybe_missing(config)) is None:
        return {}
    reader, scope = MatchRecords(config), config.schema.scope
    query = reader.query().filter(missing)
    return _search(reader, query.filter(**{scope: row[0]}) if scope else query, row)


def search_all_scopes(config: MatchConfig, row: Row) -> dict[str, Row]:
    """Return the records that have values like this row's, without the index or the scope."""
    reader = MatchRecords(config)
    return _search(reader, reader.query(), row)


def _search(reader: MatchRecords, query: QuerySet[Any], row: Row) -> dict[str, Row]:
    found = _same_derived_value(reader, query, row)
    conditions = list(_conditions(reader.config, row))
    if not (finding := [each for each in conditions if each.points >= _POINTS_TO_FIND]):
        return found
    rank = _Fits(reader.config, conditions, ranking=True)
    query = query.filter(_Fits(reader.config, finding)).order_by(rank.desc(), "-pk")
    return found | reader.first(query, MOST_FOUND)


def _same_derived_value(reader: MatchRecords, query: QuerySet[Any], row: Row) -> dict[str, Row]:
    """Return the newest rows that share a derived value. The database cannot work those out."""
    names = reader.config.rules.field_names
    places = [names.index(column.name) + 1 for column in reader.config.derived_in_use]
    if not (wanted := {at: str(row[at]).casefold() for at in places if row[at] is not None}):
        return {}
    same = (
        (key, other)
        for key, other in reader.first(query.order_by("-pk"), _MOST_DERIVED).items()
        if any(str(other[at]).casefold() == value for at, value in wanted.items())
    )
    return dict(islice(same, MOST_FOUND))


def maybe_missing(config: MatchConfig) -> Q | None:
    """Return a filter for the rows that may be missing from the index. None if there are none."""
    stored, field = config.stored, _increasing_field(config.schema)
    indexed = stored.indexed_digest == config.keys_digest and not stored.written_in_bulk
    if not (indexed and stored.indexed_until and field):
        return Q()
    mark = field.to_python(stored.indexed_until)
    if not _first_above(config.schema.table, field.attname).rows([mark]):
        return None
    return Q(**{f"{field.attname}__gt": mark})


@cache
def _first_above(table: Table, name: str) -> ReusedQuery:
    return ReusedQuery(table.query().values_list(name), name, "gt")


def _conditions(config: MatchConfig, row: Row) -> Iterator[_Condition]:
    """Yield a condition for each distinctive part of the row's values, with its points."""
    values = dict(zip(config.rules.field_names, row[1:], strict=True))
    families: dict[tuple[str, str], list[str]] = {}
    for rule in config.rules.fields:
        family = _FAMILIES.get(rule.kind, rule.kind)
        alone = rule.field if family in ("identifier", "text") else ""
        families.setdefault((family, alone), []).append(rule.field)
    for exact in config.rules.exact:
        families |= {("exact", name): [name] for name in exact.fields}
    for (family, _alone), all_names in families.items():
        # The database cannot read an encrypted column, and its log must not get such a value.
        stored = {name: _stored_column(config.columns[name]) for name in all_names}
        names = tuple(n for n, column in stored.items() if column and not column.role.encrypted)
        if family not in _POINTS:
            continue
        texts = [str(values[name]) for name in names if values[name] is not None]
        for pattern in dict.fromkeys(p for text in texts for p in _patterns(family, text)):
            yield _Condition(names, pattern, _POINTS[family])


def _stored_column(column: Column) -> Column | None:
    """A derived value is looked for in the field that it comes from, as a domain in an email."""
    return column.root if isinstance(column, DerivedColumn) else column


def _patterns(family: str, text: str) -> list[str]:
    """Return LIKE patterns that other spellings of this value would fit."""
    text = text[:200]
    if family == "email":
        text = re.sub(r"\+[^@\s]*@", "@", text)
        return [_in_order([name.replace(".", "")], spread=True) for name in _MAILBOX.findall(text)]
    if family == "phone":
        digits = re.sub(r"\D", "", re.split(r"(?<=\d)\s*[^\W\d]", text)[0])
        return [_in_order([digits[-7:]], spread=True)] if len(digits) >= 5 else []
    if family == "website":
        text = re.sub(r"^\w+://|www\.", "", text.strip().lower()).partition("/")[0]
    words = re.findall(r"[^\W_]+", text)
    if family in ("name", "company", "text"):
        # The start of a word survives most typos and short forms.
        return [_in_order([word[:4]]) for word in words[:4] if len(word) > 1]
    if family == "street":
        words = [word[:4] for word in words[:2]]
    return [_in_order(words[:12], spread=family in ("identifier", "exact"))] if words else []


_MAILBOX = re.compile(r"[^\W_][\w.'-]*@")


def _in_order(words: list[str], *, spread: bool = False) -> str:
    """Return a LIKE pattern for these words in order. `spread` allows gaps between letters."""
    parts = list("".join(words)[:24]) if spread else words
    # An accented Latin letter matches any letter, because others may have left the accent out.
    return "%" + "%".join(re.sub("[À-ɏḀ-ỿ]", "_", part) for part in parts) + "%"


def _as_text(schema: Schema, column: Column) -> Any:
    if column.origin == "custom":
        return KeyTextTransform(column.source, schema.json_name)
    if connection.vendor != "postgresql":
        return F(column.source)
    text = Cast(column.source, models.TextField())
    # PostgreSQL refuses LIKE on a nondeterministic collation.
    return Collate(text, "default") if getattr(column.field, "db_collation", None) else text
