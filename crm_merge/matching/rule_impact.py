"""Previewing what a scan with other match rules would do to the current sets."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from crm_merge import access
from crm_merge.matching import rescore
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.rescore import ScoredSet
from crm_merge.matching.search import StoredSets, sets_in_table
from crm_merge.models import Confidence
from crm_merge.sets import dismissals

#: A table of up to this many records is scanned in memory, which also shows the new sets.
SCANNED_WHOLE = 5_000
#: In a larger table, about this many members of the current sets are scored again.
_MOST_RESCORED = 3_000


class SetOutcome(StrEnum):
    NEW = "new"
    STRONGER = "stronger"
    REGROUPED = "regrouped"
    WEAKER = "weaker"
    CLOSED = "closed"
    SAME = "same"


@dataclass(frozen=True, slots=True, kw_only=True)
class SetChange:
    """One of today's sets and the sets that its records would be in, or else one new set."""

    set_id: int | None
    before: ScoredSet | None
    after: tuple[ScoredSet, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleImpact:
    #: The number of sets that a scan may change, and how many of them were scored again.
    total: int
    judged: int
    #: Whether the whole table was searched. Otherwise new sets and new members are not known.
    complete: bool
    changes: dict[SetOutcome, list[SetChange]]

    def count(self, outcome: SetOutcome) -> int:
        return len(self.changes.get(outcome, ()))


def impact_of(config: MatchConfig, stored_sets: StoredSets, user: access.User) -> RuleImpact:
    """Compare the stored sets that the user may see with what `config.rules` would find."""
    schema = config.schema
    own = access.visible_sets(user, schema)
    current = dict(sorted(stored_sets.replaceable.items()))
    if access.is_limited(schema, user):
        visible = set(own.filter(state__in=own.model.LIVE).values_list("pk", flat=True))
        current = {pk: found for pk, found in current.items() if pk in visible}
    total, complete = len(current), not MatchRecords(config).query()[SCANNED_WHOLE:].exists()
    if complete:
        sets = sets_in_table(config, stored_sets)
    else:
        step = sum(len(found.keys) for found in current.values()) // _MOST_RESCORED + 1
        current = dict(list(current.items())[::step])
        groups = [found.keys for found in current.values()]
        within = rescore.sets_within(config, groups, honour_dismissals=True)
        sets = [found for divided in within for found in divided]
    groups_of_pks = [[schema.table.pk(key) for key in found.keys] for found in sets]
    undone = dismissals.marked_not_duplicates(schema, groups_of_pks)
    limits = config.rules.thresholds
    sets = [s.for_review(limits) if kind else s for s, kind in zip(sets, undone, strict=True)]
    hidden = schema.table.keys(access.unseen(schema, user, [p for g in groups_of_pks for p in g]))
    taken = {key for found in stored_sets.replaceable.values() for key in found.keys}
    changes = _compare(current, sets, taken, set(hidden))
    return RuleImpact(total=total, judged=len(current), complete=complete, changes=changes)


def _compare(
    old: dict[int, ScoredSet], new: Sequence[ScoredSet], taken: Collection[str], hidden: set[str]
) -> dict[SetOutcome, list[SetChange]]:
    changes: dict[SetOutcome, list[SetChange]] = defaultdict(list)
    set_of = {key: found for found in new for key in found.keys}
    for set_id, before in old.items():
        after = tuple(dict.fromkeys(set_of[key] for key in sorted(before.keys) if key in set_of))
        shown = tuple(found for found in after if hidden.isdisjoint(found.keys))
        change = SetChange(set_id=set_id, before=before, after=shown)
        changes[_outcome(before, after)].append(change)
    for found in new:
        if not any(key in taken or key in hidden for key in found.keys):
            changes[SetOutcome.NEW].append(SetChange(set_id=None, before=None, after=(found,)))
    return dict(changes)


def _outcome(before: ScoredSet, after: Sequence[ScoredSet]) -> SetOutcome:
    if not after:
        return SetOutcome.CLOSED
    if after[0].keys != before.keys:
        return SetOutcome.REGROUPED
    if after[0].confidence == before.confidence:
        return SetOutcome.SAME
    stronger = after[0].confidence in Confidence.at_least(before.confidence)
    return SetOutcome.STRONGER if stronger else SetOutcome.WEAKER
