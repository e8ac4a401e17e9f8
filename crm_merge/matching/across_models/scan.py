"""The step of a scan that matches its model against the others, in both directions."""

from array import array
from collections.abc import Collection
from functools import partial
from itertools import compress

import numpy as np
from django.utils import timezone

from crm_merge.matching.across_models import rescore
from crm_merge.matching.across_models.convert_matcher import ConvertMatcher
from crm_merge.matching.across_models.matcher import Matcher, Pair, Scored, SideRecords
from crm_merge.matching.across_models.stored import Counts, State, StoredMatches, rows_of
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.search import changed_keys
from crm_merge.models import CrossMatch, CrossMatchSetup
from crm_merge.schema.matches import ModelMatch
from crm_merge.sets.record_filter import Where, pairs_outside
from crm_merge.storage.transactions import atomically

_PAGE = 10_000
#: Changed records are compared with all their neighbours at once. Past this many, a full pass
#: needs less memory.
_MOST_CHANGES = 5000


def scan_across(
    model_match: ModelMatch,
    config: MatchConfig,
    changed: Collection[str] | None,
    where: Where,
) -> Counts:
    """Store the matches between two models, of which `config` is for the one being scanned.

    `changed` has the keys of its new, changed and deleted records, or is None in a full scan.
    A match is stored or closed only if both its records pass the filter `where`.
    """
    schemas = model_match.source, model_match.target
    if not all(schema.model._default_manager.exists() for schema in schemas):
        return _MatchWriter(model_match, []).close_others()
    matcher = rescore.matcher_for(model_match, config)
    if not isinstance(matcher, ConvertMatcher):
        # A look-up in a directory costs little more than telling whether the record has changed.
        return _full(matcher, where)
    started, records = timezone.now(), matcher.source.query().count()
    records += matcher.target.query().count()
    counts = None if changed is None or where else _incremental(matcher, config, changed, records)
    values = {"scanned_at": started}
    # If this scan stops half-way or has a filter, the next one must be a full one.
    if counts is None:
        atomically(partial(matcher.setups.update, rules_digest=""))
        counts = _full(matcher, where)
        digest = "" if where else matcher.digest
        learnt = {"rules_digest": digest, "records": records, **matcher.stored_statistics()}
        values = values | learnt
    save = CrossMatchSetup.objects.update_or_create
    atomically(partial(save, defaults=values, **model_match.content_types))
    return counts


def _full(matcher: Matcher, where: Where) -> Counts:
    writer = _MatchWriter(matcher.model_match, where)
    for keys, find in matcher.scan():
        stored = StoredMatches(matcher.model_match, keys)
        writer.store(stored, stored.with_doubts(find(stored.dismissed), matcher.thresholds))
    return writer.close_others()


class _MatchWriter:
    """Replaces all the stored matches of two models, for some source records at a time."""

    def __init__(self, model_match: ModelMatch, where: Where) -> None:
        self.model_match, self.where = model_match, where
        self._started, self._counts = timezone.now(), Counts()
        #: Hashes of the keys of the source records that have been dealt with.
        self._done = array("q")

    def store(self, stored: StoredMatches, found: dict[Pair, Scored]) -> None:
        self._done.extend(map(hash, {key for key, _other in found}))
        # These were written from later values than this scan may have read.
        kept = {pair for pair, row in stored.rows.items() if row.changed_at > self._started}
        if self.where:
            ours, theirs = self.model_match.source.table, self.model_match.target.table
            pairs = {(ours.pk(a), theirs.pk(b)): (a, b) for a, b in (*found, *stored.rows)}
            kept.update(pairs[pks] for pks in pairs_outside(self.model_match, self.where, pairs))
        for pair in kept:
            found.pop(pair, None)
            stored.rows.pop(pair, None)
        counts = stored.replace(found)
        self._counts.opened += counts.opened
        self._counts.closed += counts.closed

    def close_others(self) -> Counts:
        """Close the matches of the records for which none was found, and return the totals."""
        done = np.sort(np.array(self._done, np.int64))
        for state in CrossMatch.LIVE:
            rows = rows_of(self.model_match).filter(state=state, changed_at__lte=self._started)
            query, last = rows.order_by("pk").values_list("pk", "key"), 0
            while page := list(query.filter(pk__gt=last)[:_PAGE]):
                last, hashes = page[-1][0], [hash(key) for _pk, key in page]
                missing = done.searchsorted(hashes) == done.searchsorted(hashes, side="right")
                if keys := {key for _pk, key in compress(page, missing)}:
                    self.store(StoredMatches(self.model_match, keys), {})
        return self._counts


def _incremental(
    matcher: ConvertMatcher, config: MatchConfig, changed: Collection[str], records: int
) -> Counts | None:
    """Compare only the records that have changed. Return None if a full pass is needed."""
    last = matcher.setups.defer("statistics").filter(rules_digest=matcher.digest).first()
    if not (last and matcher.reads_indexed_fields) or abs(records - last.records) > records / 5:
        return None

    def changes(side: SideRecords) -> Collection[str] | None:
        own = side.index_config
        if not side.has_usable_index or own.stored.indexed_digest != own.keys_digest:
            return None
        return (
            changed if own is config else changed_keys(own, most=min(records // 5, _MOST_CHANGES))
        )

    sources, targets = changes(matcher.source), changes(matcher.target)
    if sources is None or targets is None:
        return None
    # These may match again although their values are as the last scan saw them, as after an undo.
    released = rows_of(matcher.model_match).filter(
        state__in=(State.CLOSED, State.HELD), changed_at__gte=last.scanned_at
    )
    keys = {*sources, *released.values_list("key", flat=True)}
    if len(keys) + len(targets) > _MOST_CHANGES:
        return None
    return rescore.refresh(matcher, keys, targets)
