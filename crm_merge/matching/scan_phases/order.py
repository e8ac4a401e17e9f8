"""The phases of a scan, and which must wait for which."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from crm_merge.matching.across_models.scan import scan_across
from crm_merge.matching.scan_phases import changes, clustering, comparing, indexing, reading
from crm_merge.matching.scan_phases.part import Part, ScanPlan
from crm_merge.models import Scan
from crm_merge.registry import model_matches
from crm_merge.sets import search_text

Stage = Scan.Stage


@dataclass(frozen=True, slots=True)
class Phase:
    name: str
    #: Does one part. Later phases can read the number that it returns.
    run: Callable[[Part], int | None]
    #: The phases that must have finished, in addition to those that these waited for.
    after: tuple[str, ...]
    #: What the scan's page calls it, and its share of the progress bar.
    stage: str
    weight: int = 1
    parts: Callable[[ScanPlan], int] = lambda plan: plan.parts


def _one(plan: ScanPlan) -> int:
    return 1


def _one_for_each_model(plan: ScanPlan) -> int:
    return len(plan.model_matches)


def _match_other_model(part: Part) -> None:
    """This comes before the new entries are stored, while the index still tells what is new."""
    changed = None
    for _sender, piece in part.read("changed or gone", 0):
        changed = set(piece["key"])
    for match in model_matches(part.schema):
        if [match.source.label, match.target.label] == part.plan.model_matches[part.number]:
            counts = scan_across(match, part.config, changed, part.scan.where)
            part.write(
                partial(part.count, matches_opened=counts.opened, matches_closed=counts.closed)
            )


def _refresh_search(part: Part) -> None:
    search_text.refresh(part.schema)


_LIST = Phase("list entries", indexing.list_entries, (), Stage.READ)
_FIND_OUTDATED = Phase("find outdated", indexing.find_outdated, ("read",), Stage.COMPARE)
_INDEXING = (
    Phase("store entries", indexing.store_entries, ("read", "across"), Stage.KEYS, 5),
    Phase("store keys", indexing.store_keys, ("store entries",), Stage.KEYS, 15),
)
_REMOVE = Phase("remove", indexing.remove_outdated, ("store keys", "find outdated"), Stage.SETS)

#: Of the parts that can start, the first here is taken. The index thus fills the time in which a
#: worker would otherwise wait for a phase that has only one part. It is stored before the short
#: parts that follow the comparing, each of which would have to wait for SQLite's write lock.
FULL = (
    _LIST,
    Phase("read", reading.read, ("list entries",), Stage.READ, 35),
    Phase("find pairs", comparing.find_pairs, ("read",), Stage.COMPARE, 3),
    Phase("collect pairs", comparing.collect_pairs, ("find pairs",), Stage.COMPARE),
    Phase("send records", comparing.send_records, ("collect pairs",), Stage.COMPARE, 4),
    Phase("count values", comparing.count_values, ("send records",), Stage.COMPARE),
    Phase("learn", comparing.learn, ("count values",), Stage.COMPARE, 3, _one),
    _FIND_OUTDATED,
    Phase("across", _match_other_model, ("read",), Stage.ACROSS, 5, _one_for_each_model),
    *_INDEXING,
    Phase("compare", comparing.compare, ("learn",), Stage.COMPARE, 15),
    Phase("group", clustering.group, ("compare",), Stage.SETS, 1, _one),
    Phase("send members", clustering.send_members, ("group",), Stage.SETS),
    Phase("make sets", clustering.make_sets, ("send members",), Stage.SETS, 12),
    Phase("close sets", clustering.close_sets, ("make sets",), Stage.SETS, 1, _one),
    Phase("refresh search", _refresh_search, ("close sets",), Stage.SETS, 2, _one),
    _REMOVE,
    Phase("catch up", changes.catch_up, ("close sets", "remove"), Stage.SETS, 1, _one),
)

INCREMENTAL = (
    _LIST,
    Phase("read", changes.read, ("list entries",), Stage.READ, 80),
    _FIND_OUTDATED,
    Phase("compare", changes.compare, ("find outdated",), Stage.COMPARE, 10, _one),
    Phase("store sets", changes.store_sets_found, ("compare",), Stage.SETS, 2, _one),
    Phase("refresh search", _refresh_search, ("store sets",), Stage.SETS, 5, _one),
    Phase("across", _match_other_model, ("compare",), Stage.ACROSS, 5, _one_for_each_model),
    *_INDEXING,
    _REMOVE,
    Phase("catch up", changes.catch_up, ("store sets", "remove"), Stage.SETS, 1, _one),
)


def phases_of(plan: ScanPlan) -> dict[str, Phase]:
    return {phase.name: phase for phase in (INCREMENTAL if plan.incremental else FULL)}


def ready_phases(plan: ScanPlan, left: Mapping[str, int]) -> list[str]:
    """Given how many parts of each phase are `left`, the phases whose parts can start."""
    ready, finished = [], set[str]()
    for name, phase in phases_of(plan).items():
        if finished.issuperset(phase.after):
            if left.get(name):
                ready.append(name)
            else:
                finished.add(name)
    return ready


def progress_of(plan: ScanPlan, left: Mapping[str, int]) -> tuple[str, int]:
    """The stage of the first unfinished phase, and the percentage that is done."""
    phases = phases_of(plan).values()
    unfinished = [phase for phase in phases if left.get(phase.name)]
    undone = sum(phase.weight * left[phase.name] / phase.parts(plan) for phase in unfinished)
    percent = 99 * (1 - undone / sum(phase.weight for phase in phases))
    return (unfinished[0].stage if unfinished else Stage.SETS), int(percent)
