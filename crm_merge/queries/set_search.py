"""Finding and sorting a model's sets by their records' values.

The live sets of a large queue are searched by their copies of the records' text, which
`sets/search_text.py` keeps. For all other sets, the records themselves are read.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from django.db import OperationalError, connection
from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Subquery, When

from crm_merge import access, record_names
from crm_merge.models import DuplicateSet, Member, Merge
from crm_merge.schema.schema import Schema
from crm_merge.sets import facets, search_text
from crm_merge.sets.states import live_sets
from crm_merge.storage import reads, sql
from crm_merge.storage.transactions import is_contention

T = TypeVar("T")
State = DuplicateSet.State

_LIVE = frozenset(DuplicateSet.LIVE)
_DECIDED = frozenset({State.MERGED, State.DISMISSED, State.UNDONE})
#: Up to this many decided sets are searched only to count them for the other tabs.
_FEW_DECIDED = 500
#: Up to this many hits are all compared with their records. Of more, those that are shown are.
_FEW_HITS = 100
_MOST_LINKED = 10_000
_MOST_VISIBLE = 20_000


class SetSearch:
    """One request's search for `words`, filters on facets' `values`, and `sort`."""

    def __init__(
        self, schema: Schema, user: access.User, *, words: str, values: Mapping[str, str], sort: str
    ) -> None:
        self.schema, self.user, self.words, self.values = schema, user, words, values
        self._columns, self._copied = facets.facets(schema), search_text.copied_facets(schema)
        self._sort, self._filters = sort, bool(words or values)
        self._sets = DuplicateSet.objects.filter(content_type=schema.content_type)
        self._checked: set[int] = set()

    @cached_property
    def _uses_copies(self) -> bool:
        if not (self._filters or self._sort in self._copied):
            return False
        try:
            return search_text.prepare(self.schema)
        except OperationalError as error:
            if is_contention(error):
                return False
            raise

    @property
    def reads_records(self) -> bool:
        """Whether each query with `condition()` reads the records of every set."""
        return self._filters and not self._uses_copies

    @cached_property
    def _decided_sets(self) -> int:
        """The number of decided sets, or enough of it to tell whether they are few."""
        return self._sets.filter(state__in=_DECIDED)[: _FEW_DECIDED + 1].count()

    def states_to_count(self, shown: Collection[str]) -> frozenset[str]:
        """Return the states that are shown, and any others that are quick to search as well."""
        if self._filters and self._uses_copies and self._decided_sets > _FEW_DECIDED:
            return _LIVE.union(shown)
        return _LIVE | _DECIDED

    def condition(self, chosen: Q, states: Collection[str]) -> tuple[Q, bool]:
        """Return a filter for the `chosen` sets that are found, and whether it lists their ids.

        It may miss sets of other `states`, and those that the user may not see.
        """
        if self._filters and not self._uses_copies:
            chosen &= self._in_all_records()
        elif self._filters:
            found = Q(*map(self._in_copy, self.values), self._words_in_copy())
            if (decided := _DECIDED.intersection(states)) and self._decided_sets:
                others = self._sets.filter(chosen, self._in_all_records(), state__in=decided)
                ids = _ids_if_few(others)
                found |= Q(pk__in=others) if ids is None else _among(ids)
            chosen &= found
            # A search that finds little reads every copy. With the ids, later queries need not.
            if (ids := _ids_if_few(self._sets.filter(chosen))) is not None:
                self._correct(ids if len(ids) <= _FEW_HITS else ())
                return _among(ids) & chosen, True
        near = near_visible_records(self.schema, self.user)
        return near & chosen, bool(near)

    def sort_key(self, states: Collection[str]) -> Any:
        """Return the text to sort sets of these states by, or None if the sort is not by one."""
        column, key = self._columns.get(self._sort), access.outer_pk(self.schema, "key")
        if column is None or key is None:
            return None
        record = self.schema.table.query().filter(pk=key).values_list(facets.sort_text(column))
        if hides_links := facets.hides_links(column, self.user):
            field: Any = column.field
            visible = record_names.visible_rows(field.related_model, self.user)
            record = record.filter(**{f"{field.name}__in": visible})
        members = Member.objects.filter(duplicate_set=OuterRef("pk"))
        texts = members.annotate(text=Subquery(record)).order_by(F("text").asc(nulls_last=True))
        in_records, in_copy = Subquery(texts.values("text")[:1]), F(f"{self._sort}_order")
        if hides_links or self._sort not in self._copied or not self._uses_copies:
            return in_records
        if _LIVE.issuperset(states) or not self._decided_sets:
            return in_copy
        return Case(When(first_text__isnull=True, then=in_records), default=in_copy)

    def checked(self, read: Callable[[], tuple[T, Iterable[int]]], among: QuerySet[Any]) -> T:
        """Return a result of `read` in which no set has an outdated copy.

        `read` returns a result and the ids of the sets in it, which are some of `among`.
        """
        result, ids = read()
        if self._uses_copies and self._correct(ids):
            result, ids = read()
            if self._correct(ids):
                # Many records have been changed behind our back, as by one `update()`.
                self._correct(among.values_list("pk", flat=True))
                result, ids = read()
        return result

    def check_all(self, sets: QuerySet[DuplicateSet]) -> None:
        """Make sure that none of these sets is found by a value that its records have lost."""
        if self._filters and self._uses_copies:
            self._correct(sets.values_list("pk", flat=True))

    def _correct(self, set_ids: Iterable[int]) -> bool:
        unchecked = set(set_ids) - self._checked
        self._checked |= unchecked
        return search_text.correct(self.schema, sorted(unchecked))

    def _words_in_copy(self) -> Q:
        if not self.words:
            return Q()
        found, table = search_text.has_words(self.words), self.schema.table
        if (pk := record_names.as_pk(self.schema, self.words)) is not None:
            keys = table.keys(table.query().filter(pk=pk).values_list("pk", flat=True))
            found |= _among(list(live_sets(self.schema, keys).values()))
        return found

    def _in_copy(self, name: str) -> Q:
        column, text = self._columns[name], self.values[name]
        if name not in self._copied:
            return self._in_records(name)
        if column.kind == "text":
            return search_text.has_text(name, text)
        if column.kind == "choice":
            return search_text.has_value(name, list(map(str, facets.choice_codes(column, text))))
        linked = search_text.linked_values(column, facets.linked_rows(column, text, self.user))
        if len(values := list(linked[: _MOST_LINKED + 1])) > _MOST_LINKED:
            return self._in_records(name)
        return search_text.has_value(name, values)

    def _in_all_records(self) -> Q:
        found = Q(*map(self._in_records, self.values))
        if self.words:
            found &= self._has_record(record_names.search(self.schema, self.words))
        return found

    def _in_records(self, name: str) -> Q:
        column = self._columns[name]
        return self._has_record(facets.value_contains(column, self.values[name], self.user))

    def _has_record(self, condition: Q) -> Q:
        records = self.schema.table.query().filter(condition)
        members = Member.objects.filter(duplicate_set=OuterRef("pk"))
        return Q(Exists(members.filter(access.key_among(self.schema, records, "key"))))


def near_visible_records(schema: Schema, user: access.User) -> Q:
    """Return a filter that keeps at least the sets that the user may see, if those are few.

    It does not replace `access.visible_sets()`, but spares it from reading every set's records.
    """
    if not access.is_limited(schema, user) or search_text.is_small(schema):
        return Q()
    pks = access.visible_records(schema, user).order_by().values_list("pk", flat=True)
    if pks[_MOST_VISIBLE:].exists():
        return Q()
    keys, about = schema.table.keys(pks), {"content_type": schema.content_type}
    members = Member.objects.filter(**about).values_list("duplicate_set_id", flat=True)
    ids = set(reads.where_in(members, "key", keys))
    merges = Merge.objects.filter(**about)
    if merges.exists():
        ids.update(reads.where_in(merges.values_list("sets", flat=True), "living_key", keys))
        ids.discard(None)
    return _among(sorted(ids)) if len(ids) <= _most_ids() else Q()


def _most_ids() -> int:
    return (connection.features.max_query_params or 15_000) // 3


def _ids_if_few(sets: QuerySet[DuplicateSet]) -> list[int] | None:
    """Return the sets' ids, or None if they are too many to put in a query."""
    ids = list(sets.values_list("pk", flat=True)[: _most_ids() + 1])
    return ids if len(ids) <= _most_ids() else None


def _among(set_ids: list[int]) -> Q:
    return Q(sql.InList(F("pk"), set_ids)) if set_ids else Q(pk__in=[])
