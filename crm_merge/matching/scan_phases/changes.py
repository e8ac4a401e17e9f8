"""The phases of an incremental scan. It reads every record, but compares only the changed ones."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from crm_merge.matching import store_sets
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.rescore import ScoredSet
from crm_merge.matching.scan_phases import clustering, indexing
from crm_merge.matching.scan_phases.part import Part, StartAgain, objects
from crm_merge.matching.scan_phases.reading import own_rows
from crm_merge.matching.search import MOST_CHANGES, sets_around
from crm_merge.models import Scan
from crm_merge.storage import match_keys
from crm_merge.storage.chunking import chunks
from merge_rules.matching import RecordTable


def read(part: Part) -> int:
    """Find the new and changed records by their digests, whoever wrote them."""
    reader = MatchRecords(part.config)
    rows = own_rows(part, reader)
    digests = reader.digests(rows)
    if len(new := np.flatnonzero(indexing.unindexed(part, digests))):
        _require_few(part, len(new))
        keys = objects(list(rows))[new]
        table = RecordTable(part.config.rules, map(rows.__getitem__, keys))
        indexing.send_for_storing(part, table, keys, digests[new], np.ones(len(new), bool))
        part.send("changed", 0, {"key": keys})
    return len(rows)


def compare(part: Part) -> None:
    """Work out the sets around the changed records, without storing any."""
    changed: set[str] = set()
    for _sender, piece in part.take("changed"):
        changed.update(piece["key"])
        _require_few(part, len(changed))
    earlier = Scan.objects.filter(content_type=part.schema.content_type, pk__lt=part.scan.pk)
    released = store_sets.released_since(earlier.latest("pk"))
    outdated = part.results("find outdated")
    if sum(outdated) + len(released) > MOST_CHANGES:
        raise StartAgain
    for number in np.flatnonzero(outdated).tolist():
        for _sender, piece in part.read("outdated", number):
            changed |= match_keys.record_keys(part.schema, piece["digest"].tolist())
    part.send("changed or gone", 0, {"key": objects(sorted(changed))})
    stored = partial(clustering.stored_sets, part)
    found, examined = sets_around(part.config, changed | released, stored)
    sets = objects([[sorted(one.keys), one.score, one.confidence] for one in found])
    part.send("found sets", 0, {"set": sets, "examined": np.array(list(examined), int)})


def store_sets_found(part: Part) -> None:
    piece = part.take_joined("found sets")
    found = [
        ScoredSet(keys=frozenset(keys), score=score, confidence=confidence)
        for keys, score, confidence in piece["set"]
    ]
    writer = _replace_sets(part, piece["examined"].tolist(), found)
    clustering.send_changed_meanwhile(part, "overwritten", writer)


def catch_up(part: Part) -> None:
    """End a scan of either kind by making again the sets that the check on save made meanwhile.

    The scan had read their records before, and has overwritten or closed them.
    """
    pieces = [piece for name in ("overwritten", "closed") for _sender, piece in part.take(name)]
    for keys in chunks(sorted({key for piece in pieces for key in piece["key"]}), MOST_CHANGES):
        found, examined = sets_around(part.config, set(keys), partial(clustering.stored_sets, part))
        _replace_sets(part, examined, found)


def _replace_sets(part: Part, old: Iterable[int], found: list[ScoredSet]) -> store_sets.SetWriter:
    stored = clustering.stored_sets(part, [key for one in found for key in one.keys])
    (writer := clustering.store(part, found, stored)).close(old)
    return writer


def _require_few(part: Part, changed: int) -> None:
    if changed > min(MOST_CHANGES, part.plan.records // 5):
        raise StartAgain
