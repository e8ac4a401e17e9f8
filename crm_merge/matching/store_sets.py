"""Storing the sets that matching found, without changing those that people have worked on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from django.db import IntegrityError
from django.db.models import QuerySet

from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.rescore import ScoredSet
from crm_merge.matching.search import StoredSets
from crm_merge.models import DuplicateSet, Member, Scan, Separation
from crm_merge.schema.schema import Schema
from crm_merge.sets import assignments, dismissals, states
from crm_merge.sets.record_filter import RecordFilter, Where
from crm_merge.sets.states import State
from crm_merge.storage import reads, sql
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import atomically

MATCHED = (DuplicateSet.Origin.SCAN, DuplicateSet.Origin.SAVE)
#: The code of a hold for records that matched less well than the set said.
_TOO_WEAK = "confidence"


def replaceable(schema: Schema) -> QuerySet[DuplicateSet]:
    """Return the open and held sets that matching made and that carry no person's choices."""
    return DuplicateSet.objects.filter(
        content_type=schema.content_type,
        state__in=(State.OPEN, State.HELD),
        origin__in=MATCHED,
        choices="",
        fingerprint="",
    )


def stored_sets(schema: Schema) -> StoredSets:
    sets = replaceable(schema)
    rated = {row[0]: (row[1] or 0, row[2]) for row in sets.values_list("pk", "score", "confidence")}
    keys: dict[int, list[str]] = defaultdict(list)
    members = Member.objects.filter(content_type=schema.content_type, live=True)
    for set_id, key in members.values_list("duplicate_set_id", "key"):
        keys[set_id if set_id in rated else 0].append(key)
    return StoredSets(
        reserved=set(keys.pop(0, ())),
        replaceable={
            pk: ScoredSet(keys=frozenset(own), score=rated[pk][0], confidence=rated[pk][1])
            for pk, own in keys.items()
        },
        outdated=(),
    )


def within_filter(
    config: MatchConfig, stored: StoredSets, where: Where, keys: Collection[str]
) -> StoredSets:
    """Reserve those of these records that fail a scan's filter, and each set that has one."""
    table = config.schema.table
    pks = map(table.pk, set(keys).union(*(found.keys for found in stored.replaceable.values())))
    present = reads.present(MatchRecords(config).query(), sorted(pks))
    outside = set(table.keys(RecordFilter(config.schema, where).outside(present)))
    mixed = {pk: s for pk, s in stored.replaceable.items() if not outside.isdisjoint(s.keys)}
    return StoredSets(
        reserved=outside.union(stored.reserved, *(found.keys for found in mixed.values())),
        replaceable={pk: found for pk, found in stored.replaceable.items() if pk not in mixed},
        outdated=stored.outdated,
    )


def stored_sets_of(schema: Schema, keys: Iterable[str], also: Collection[int] = ()) -> StoredSets:
    """Like `stored_sets()`, for the sets of these records. Those in `also` count as replaceable."""
    live = states.live_sets(schema, keys)
    query = replaceable(schema) | DuplicateSet.objects.filter(pk__in=also)
    values = query.values_list("pk", "score", "confidence", "state")
    rated = list(reads.where_in(values, "pk", {*live.values()}))
    members = states.member_keys(row[0] for row in rated)
    too_weak = DuplicateSet.objects.filter(problems__0__code=_TOO_WEAK).values_list("pk", flat=True)
    return StoredSets(
        reserved={key for key, pk in live.items() if pk not in members},
        replaceable={
            pk: ScoredSet(keys=frozenset(members[pk]), score=score or 0, confidence=confidence)
            for pk, score, confidence, _state in rated
            if pk in members
        },
        outdated=set(reads.where_in(too_weak, "pk", [r[0] for r in rated if r[3] == State.HELD])),
    )


def released_since(scan: Scan) -> set[str]:
    """Return the records that an incremental scan must look at although they have not changed.

    They are the members of sets that have ended since this scan began, and of sets that have come
    back from a run or an approval since it ended, which it may have had to leave alone.
    """
    sets = DuplicateSet.objects.filter(content_type=scan.content_type_id)
    ended = sets.filter(changed_at__gte=scan.created_at).exclude(state__in=DuplicateSet.LIVE)
    returned = replaceable(scan.schema).filter(changed_at__gt=scan.finished_at or scan.created_at)
    return {
        key
        for query in (ended, returned)
        for key in Member.objects.filter(duplicate_set__in=query).values_list("key", flat=True)
    }


class SetWriter:
    """Stores found sets, a batch to a transaction. A set that overlaps an old one keeps its id."""

    def __init__(
        self,
        setup: MatchConfig,
        origin: str,
        count: Callable[..., None] = lambda **amounts: None,
        began: datetime | None = None,
    ) -> None:
        """Each transaction tells `count` what it has done, by the names of a scan's totals."""
        self.schema, self.thresholds, self.origin = setup.schema, setup.rules.thresholds, origin
        self.count, self._began = count, began
        #: The members of the sets that it met, and that others had changed since the scan `began`.
        self.changed_meanwhile: set[str] = set()
        self._met: set[int] = set()
        #: The ids of the sets that this scan has found or created.
        self.claimed: set[int] = set()
        #: Who each record's set was assigned to. Its new set may come in a later batch.
        self._assignees: dict[str, Any] = {}

    def store(self, batch: Sequence[ScoredSet]) -> None:
        try:
            self.claimed.update(atomically(lambda: self._store(batch)))
        except IntegrityError:
            # Someone has just put one of the records in a set, which a second try will see.
            self.claimed.update(atomically(lambda: self._store(batch)))

    def close(self, set_ids: Iterable[int]) -> None:
        """Close those of these sets that were not found again."""
        for chunk in chunks(sorted(set(set_ids) - self.claimed)):
            atomically(partial(self._close, chunk))

    def _close(self, set_ids: Sequence[int]) -> None:
        states.change(locked := self._lock(set_ids), State.CLOSED)
        self.count(sets_closed=len(locked))

    def _lock(self, set_ids: Collection[int]) -> dict[int, DuplicateSet]:
        query = replaceable(self.schema).select_for_update().order_by("pk")
        locked = {found.pk: found for found in reads.where_in(query, "pk", sorted(set_ids))}
        if self._began:
            newer = [pk for pk in locked.keys() - self._met if locked[pk].changed_at > self._began]
            self.changed_meanwhile.update(*states.member_keys(newer).values())
            self._met.update(locked)
        return locked

    def _store(self, batch: Sequence[ScoredSet]) -> list[int]:
        """Return the ids of the stored sets."""
        batch = self._still_valid(batch)
        live = states.live_sets(self.schema, [key for found in batch for key in found.keys])
        free = self._lock(set(live.values()))
        old_keys = states.member_keys(free)
        self._assignees |= assignments.by_record(free, old_keys)
        kept: list[int] = []
        reused: dict[int, ScoredSet] = {}
        new: list[ScoredSet] = []
        for found in batch:
            overlaps = Counter(live[key] for key in sorted(found.keys) if key in live)
            if not overlaps.keys() <= free.keys():
                continue  # One of its records is in a set that someone has worked on meanwhile.
            pk = next((pk for pk, _ in overlaps.most_common() if not self._taken(pk, reused)), None)
            if pk is None:
                new.append(found)
            elif _is_same(free[pk], old_keys[pk], found):
                kept.append(pk)
            else:
                reused[pk] = found
        regrouped = {pk: found for pk, found in reused.items() if found.keys != old_keys[pk]}
        moving = {key for found in (*new, *regrouped.values()) for key in found.keys if key in live}
        leaving = moving.union(*(old_keys[pk] for pk in regrouped))
        left = states.remove_members(self.schema, leaving)
        # A hold is about the set's records, so it lasts for as long as those are the same.
        held = {pk for pk, f in reused.items() if _stays_held(free[pk], old_keys[pk], f)}
        states.change(reused.keys() - held, State.OPEN)
        self._rewrite(reused)
        created = self._create(new)
        filled = (regrouped | created).items()
        states.add_members(
            self.schema, [(pk, k) for pk, found in filled for k in sorted(found.keys)]
        )
        unassigned = {
            pk: f.keys for pk, f in filled if pk in created or not free[pk].assigned_to_id
        }
        assignments.inherit(unassigned, self._assignees)
        states.recount(left)
        closed = 0
        if left - reused.keys():
            emptied = DuplicateSet.objects.filter(state=State.CLOSED).values_list("pk", flat=True)
            closed = len(list(reads.where_in(emptied, "pk", left)))
        self.count(sets_created=len(created), sets_updated=len(reused), sets_closed=closed)
        return [*kept, *reused, *created]

    def _taken(self, pk: int, reused: Collection[int]) -> bool:
        return pk in reused or pk in self.claimed

    def _still_valid(self, batch: Sequence[ScoredSet]) -> list[ScoredSet]:
        """Leave out the sets whose records were deleted, merged or dismissed during the scan.

        The records are not locked, so a scan never holds up the host. A merge checks them again.
        """
        table = self.schema.table
        groups = [[table.pk(key) for key in found.keys] for found in batch]
        present = reads.present(table.query(), sorted(pk for pks in groups for pk in pks))
        apart = dismissals.marked_not_duplicates(self.schema, groups)
        return [
            found.for_review(self.thresholds) if kind else found
            for found, pks, kind in zip(batch, groups, apart, strict=True)
            if present.issuperset(pks) and kind != Separation.Kind.DISMISSED
        ]

    def _rewrite(self, sets: dict[int, ScoredSet]) -> None:
        scopes = self._scopes(sets.values())
        rows = [(f.score, f.confidence, scopes[f], pk) for pk, f in sets.items()]
        sql.update_rows(DuplicateSet, ("score", "confidence", "scope"), rows)

    def _create(self, sets: Sequence[ScoredSet]) -> dict[int, ScoredSet]:
        scopes = self._scopes(sets)
        ids = sql.insert_variants(
            DuplicateSet(content_type=self.schema.content_type, origin=self.origin),
            ["scope", "confidence", "score", "size"],
            [(scopes[found], found.confidence, found.score, len(found.keys)) for found in sets],
        )
        return dict(zip(ids, sets, strict=True))

    def _scopes(self, sets: Iterable[ScoredSet]) -> dict[ScoredSet, str]:
        pks = {found: self.schema.table.pk(min(found.keys)) for found in sets}
        scopes = reads.scopes(self.schema, pks.values())
        return {found: scopes[pk] for found, pk in pks.items()}


def _is_same(stored: DuplicateSet, keys: set[str], found: ScoredSet) -> bool:
    rated_alike = (stored.score, stored.confidence) == (found.score, found.confidence)
    same_state = stored.state == State.OPEN or _stays_held(stored, keys, found)
    return same_state and keys == found.keys and rated_alike


def _stays_held(stored: DuplicateSet, keys: set[str], found: ScoredSet) -> bool:
    too_weak = any(problem["code"] == _TOO_WEAK for problem in stored.problems[:1])
    return stored.state == State.HELD and keys == found.keys and not too_weak
