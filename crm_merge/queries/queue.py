"""The review queue: filtering and sorting duplicate sets, also by their records' values."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from django.contrib.auth import get_user_model
from django.core.paginator import Page, Paginator
from django.db.models import Count, F, Q, QuerySet

from crm_merge import access, record_names
from crm_merge.models import DuplicateSet, Member
from crm_merge.queries.set_search import SetSearch
from crm_merge.schema.schema import Schema
from crm_merge.sets import search_text
from crm_merge.sets.facets import facets
from crm_merge.storage import journal, model_code, reads
from crm_merge.storage.chunking import chunks

T = TypeVar("T")
Counts = dict[str, int | None]
State = DuplicateSet.State

TABS: dict[str, list[str]] = {
    "open": [State.OPEN],
    "mine": list(DuplicateSet.WAITING),
    "held": [State.HELD],
    "queued": [State.QUEUED, State.MERGING],
    "dismissed": [State.DISMISSED],
    "all": [state for state in State.values if state != State.CLOSED],
    "waiting": list(DuplicateSet.LIVE),
    "merged": [State.MERGED],
    "undone": [State.UNDONE],
}
#: The value of the `assigned` filter for the sets that nobody has. No user name has a space.
UNASSIGNED = "no one"
SIZES = {"2": Q(size=2), "3": Q(size__gte=3), "5": Q(size__gte=5)}

#: A column and whether it descends. The confidences' stored names sort from most to least.
_SORTS = {
    "confidence": ("confidence", False),
    "doubt": ("confidence", True),
    "size": ("size", True),
    "state": ("state", False),
    "newest": ("created_at", True),
}
#: How many sets of a list are compared with their records before a reviewer is led to the first.
_CHECKED_AHEAD = 50
#: How far down a list to look for a page of visible sets, before counting them all instead.
_MOST_LOOKED_AT = 5000


@dataclass(frozen=True, kw_only=True)
class Queue:
    """The sets of one model that a user may see, as that user has filtered them."""

    schema: Schema
    user: access.User
    state: str = "open"
    q: str = ""
    confidence: str = ""
    size: str = ""
    owner: str = ""
    source: str = ""
    #: A user name, or `UNASSIGNED`.
    assigned: str = ""
    sort: str = "confidence"

    @cached_property
    def search(self) -> SetSearch:
        values = {name: text for name in facets(self.schema) if (text := getattr(self, name))}
        return SetSearch(self.schema, self.user, words=self.q, values=values, sort=self.sort)

    def page(self, number: int, size: int) -> tuple[Counts, "Page[int]"]:
        """Return the number of sets in each tab, and a page of the chosen tab's set ids.

        A tab's number is None if counting would mean reading the records of many sets.
        """
        states = self.search.states_to_count(TABS[self.state])
        found, is_short = self.search.condition(self._chosen(), states)
        sets = access.visible_sets(self.user, self.schema).filter(found)
        is_slow = (
            access.is_limited(self.schema, self.user)
            and not (is_short or self.search.reads_records)
            and not search_text.is_small(self.schema, times=5)
        )
        needed = size * number + 1

        def read() -> tuple[tuple[Counts, "Page[int]"], list[int]]:
            counts: Counts = dict.fromkeys(TABS)
            if not (is_slow and (ids := self._first_visible(found, needed))):
                by_state, counts["mine"], ids = self._count(sets)
                counted = (t for t in TABS if t != "mine" and states.issuperset(TABS[t]))
                counts |= {tab: sum(by_state[state] for state in TABS[tab]) for tab in counted}
            paginator, count = Paginator(ids, size), counts[self.state]
            paginator.count = needed if count is None else count
            page = paginator.get_page(number)
            return (counts, page), list(page)

        return self.search.checked(read, self._in_tab(sets))

    def _first_visible(self, found: Q, needed: int) -> list[int] | None:
        """Return the ids of the tab's first visible sets, if enough of them are near its start."""
        if needed > _MOST_LOOKED_AT:
            return None
        sets = DuplicateSet.objects.filter(found, content_type=self.schema.content_type)
        first = self._ordered(self._in_tab(sets)).values_list("pk", flat=True)[:_MOST_LOOKED_AT]
        visible, ids = access.visible_sets(self.user, self.schema), list[int]()
        for chunk in chunks(first, max(needed, 300)):
            seen = reads.present(visible, chunk)
            ids += (pk for pk in chunk if pk in seen)
            if len(ids) >= needed:
                return ids
        return None

    def _count(self, sets: QuerySet[DuplicateSet]) -> tuple[Counter[str], int, Any]:
        """Return the number of sets by state, the number of the user's own, and the tab's ids."""
        mine = Q(assigned_to=self.user, state__in=TABS["mine"])
        if self.search.reads_records or access.is_limited(self.schema, self.user):
            # The records of every set must be read, so one query serves all three results.
            ordered = self._ordered(sets).annotate(is_mine=mine)
            found = list(ordered.values_list("pk", "state", "is_mine"))
            own = [pk for pk, _state, is_mine in found if is_mine]
            ids = [pk for pk, state, _is_mine in found if state in TABS[self.state]]
            by_state = Counter(state for _pk, state, _is_mine in found)
            return by_state, len(own), own if self.state == "mine" else ids
        by_state = Counter(dict(sets.values_list("state").annotate(n=Count("*"))))
        in_order = self._ordered(self._in_tab(sets)).values_list("pk", flat=True)
        return by_state, sets.filter(mine).count(), in_order

    def read(self, reader: Callable[[QuerySet[DuplicateSet]], tuple[T, Iterable[int]]]) -> T:
        """Give the chosen tab's sets to `reader`, which returns a result and the ids in it."""
        sets = self._in_tab(self._filtered(TABS[self.state]))
        return self.search.checked(lambda: reader(sets), sets)

    def sets(self) -> QuerySet[DuplicateSet]:
        """Return the chosen tab's sets, unordered, to act on all of them."""
        sets = self._in_tab(self._filtered(TABS[self.state]))
        self.search.check_all(sets)
        return sets

    def in_order(self) -> QuerySet[DuplicateSet]:
        return self._ordered(self.sets())

    def waiting(self) -> QuerySet[DuplicateSet]:
        """Return the chosen tab's open and held sets, in order, to take the first that is free."""
        return self._checked_ahead(self._waiting())

    def waiting_after(self, set_id: int) -> list[QuerySet[DuplicateSet]]:
        """Return those that follow this set as it is now: first its ties, and then the rest."""
        waiting, this = self._waiting(), DuplicateSet.objects.filter(pk=set_id)
        sort_key, descends = self._sort_key(DuplicateSet.State.values)
        own = this.values_list(sort_key, flat=True).first()
        tied = Q(sort_key__isnull=True) if own is None else Q(sort_key=own)
        lists = [waiting.filter(tied, pk__gt=set_id).order_by("pk")]
        if own is not None:
            later = Q(sort_key__lt=own) if descends else Q(sort_key__gt=own)
            lists.append(waiting.filter(later | Q(sort_key__isnull=True)))
        return list(map(self._checked_ahead, lists))

    def _waiting(self) -> QuerySet[DuplicateSet]:
        sets = self._in_tab(self._filtered(DuplicateSet.WAITING))
        return self._ordered(sets.filter(state__in=DuplicateSet.WAITING), DuplicateSet.WAITING)

    def _checked_ahead(self, sets: QuerySet[DuplicateSet]) -> QuerySet[DuplicateSet]:
        first = sets.values_list("pk", flat=True)[:_CHECKED_AHEAD]
        return self.search.checked(lambda: (sets, first.all()), sets)

    def _in_tab(self, sets: QuerySet[DuplicateSet]) -> QuerySet[DuplicateSet]:
        sets = sets.filter(state__in=TABS[self.state])
        return sets.filter(assigned_to=self.user) if self.state == "mine" else sets

    def _filtered(self, states: Collection[str]) -> QuerySet[DuplicateSet]:
        """Return the visible sets that pass the filters, of at least these states."""
        found, _is_short = self.search.condition(self._chosen(), states)
        return access.visible_sets(self.user, self.schema).filter(found)

    def _chosen(self) -> Q:
        """Return the filters on the sets' own columns."""
        chosen = Q()
        if self.confidence:
            chosen &= Q(confidence=self.confidence)
        if self.size:
            chosen &= SIZES[self.size]
        if self.assigned == UNASSIGNED:
            chosen &= Q(assigned_to=None)
        elif self.assigned:
            chosen &= Q(assigned_to__in=users_named([self.assigned]))
        return chosen

    def _ordered(
        self, sets: QuerySet[DuplicateSet], states: Collection[str] = ()
    ) -> QuerySet[DuplicateSet]:
        sort_key, descends = self._sort_key(states or TABS[self.state])
        order = F("sort_key").desc() if descends else F("sort_key").asc(nulls_last=True)
        return sets.alias(sort_key=sort_key).order_by(order, "pk")

    def _sort_key(self, states: Collection[str]) -> tuple[Any, bool]:
        """Return the expression that sets of these states are sorted by, and if it descends."""
        if (by_records := self.search.sort_key(states)) is not None:
            return by_records, False
        name, descends = _SORTS.get(self.sort, _SORTS["confidence"])
        return F(name), descends


def members_of(
    schema: Schema, set_ids: list[int], user: access.User, most: int
) -> dict[int, list[Any]]:
    """The first few records of each set, as instances."""
    keys: dict[int, list[str]] = {set_id: [] for set_id in set_ids}
    members = Member.objects.order_by("pk").values_list("duplicate_set_id", "key")
    for set_id, key in reads.where_in(members, "duplicate_set", set_ids):
        keys[set_id].append(key)
    records = record_names.records_by_key(
        schema, {k for own in keys.values() for k in own[:most]}, user
    )
    return {pk: [records[k] for k in own[:most] if k in records] for pk, own in keys.items()}


def candidates(
    schema: Schema, keys: list[str], text: str, user: access.User, start: int, most: int
) -> list[Any]:
    """Search for records to put with these ones. They are visible, and in the same scope."""
    members = list(map(schema.table.pk, keys))
    found = access.visible_records(schema, user).filter(record_names.search(schema, text))
    if schema.scope:
        own = schema.table.query().filter(pk__in=members[:100])
        found = found.filter(**{schema.scope: own.values_list(schema.scope, flat=True).first()})
    found, end = found.exclude(pk__in=members).order_by("pk"), start + most
    if not model_code.overrides_delete(schema.table):
        return list(found[start:end])
    pks = {schema.table.key(pk): pk for pk in found.values_list("pk", flat=True)}
    soft_deleted = journal.soft_deleted_among(schema, pks)
    wanted = [pk for key, pk in pks.items() if key not in soft_deleted][start:end]
    return list(found.filter(pk__in=wanted))


def users_named(names: list[str]) -> QuerySet[Any]:
    model = get_user_model()
    return model._default_manager.filter(**{f"{model.USERNAME_FIELD}__in": names})


def workloads(schema: Schema, user: access.User) -> dict[Any, int]:
    """Return how many of the waiting sets that this user sees are assigned to each reviewer."""
    sets = access.visible_sets(user, schema).filter(
        state__in=DuplicateSet.WAITING, assigned_to__isnull=False
    )
    counts = dict(sets.values_list("assigned_to").annotate(n=Count("*")))
    return {who: counts[pk] for pk, who in get_user_model()._base_manager.in_bulk(counts).items()}
