"""Finding the target record that is the same person or thing as a source record.

Both models' records go into one table under the target's match rules, so the matcher treats a lead
and a contact exactly as it would two contacts.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext_noop

from crm_merge.matching import encrypted_fields
from crm_merge.matching.across_models import in_parts
from crm_merge.matching.across_models.matcher import (
    Batch,
    Matcher,
    Pair,
    Rows,
    Scored,
    SideRecords,
)
from crm_merge.matching.config import MatchConfig
from crm_merge.models import Confidence, CrossMatchSetup
from crm_merge.schema.columns import Column
from crm_merge.schema.matches import ModelMatch
from crm_merge.sets import dismissals
from crm_merge.storage import codec
from merge_rules.matching import (
    NAME_KINDS,
    Explanation,
    FieldRule,
    MatchRules,
    RecordTable,
    Row,
    Statistics,
    candidate_pairs,
    explain_pairs,
    find_across,
    profile_of,
)
from merge_rules.matching.hashing import Indexes

#: The key of a record that is not saved yet. No stored key has a NUL.
UNSAVED = "\0"
#: Marks a source field that the target has no counterpart of.
_EXTRA = "source:"
#: Two fields of one of these kinds are compared only if the field map pairs them.
_PER_FIELD = ("identifier", "text", "value")
#: These tell people apart, even if only one of the two models has the field.
_OF_PEOPLE = (*NAME_KINDS, "salutation", "gender", "job_title")
#: A value of one of these kinds can stand in an empty field of the other, in a search.
_STANDS_IN = {"mobile": "phone", "phone": "mobile", "full_name": "last_name"}
_NOT_DUPLICATES = gettext_noop("A record that is not a duplicate of this one has the same match.")

#: The latest statistics of each pair of models, with their digest. They can run to megabytes.
_statistics: dict[ModelMatch, tuple[str, Statistics]] = {}


def _shared_rules(
    source: MatchRules, target: MatchRules, field_map: Mapping[str, str]
) -> tuple[MatchRules, dict[str, str]]:
    """Return the rules for a table of both models, and the source field for each of theirs."""
    fed_by = {theirs: ours for ours, theirs in field_map.items() if theirs in target.field_names}
    rules = {rule.field: rule for rule in target.fields}
    kinds = {rule.kind for rule in target.fields}
    kinds |= {"phone", "mobile"} if kinds & {"phone", "mobile"} else set()
    kinds |= set(_OF_PEOPLE) if profile_of(target).name == "person" else set()
    for rule in source.fields:
        name = next((theirs for theirs, ours in fed_by.items() if ours == rule.field), None)
        if name is None and rule.kind in kinds and rule.kind not in _PER_FIELD:
            alike = [r.field for r in target.fields if r.kind == rule.kind]
            name = next((field for field in alike if field not in fed_by), None)
            if name is None and not (alike and rule.kind in NAME_KINDS):
                name = _EXTRA + rule.field
                rules[name] = replace(rule, field=name, must="")
            if name:
                fed_by[name] = rule.field
        if name in rules and rule.ignore:
            rules[name] = replace(rules[name], ignore=(*rules[name].ignore, *rule.ignore))
    return replace(target, fields=tuple(rules.values())), fed_by


def _picked(rows: Iterable[Row], places: Sequence[int | None]) -> Iterator[Row]:
    return (tuple(None if at is None else row[at] for at in places) for row in rows)


class ConvertMatcher(Matcher):
    def __init__(self, model_match: ModelMatch, source: MatchConfig, target: MatchConfig) -> None:
        super().__init__(model_match, source, target)
        field_map = {a: b for a, b in model_match.field_map().items() if a in source.columns}
        for name in (column.name for column in target.derived_in_use):
            if name in source.with_derived_columns().derived.columns:
                field_map[name] = name
        self.rules, self._fed_by = _shared_rules(source.rules, target.rules, field_map)
        self.thresholds = self.rules.thresholds
        own = source.rules.field_names
        more = [FieldRule(field=n, kind="value") for n in self._fed_by.values() if n not in own]
        #: Whether a change to any value that is compared shows in the source's match index.
        self.reads_indexed_fields = not more
        ours, theirs = model_match.scopes or (None, None)
        read = replace(source.rules, fields=(*source.rules.fields, *more))
        self.source = SideRecords(source, read, ours)
        self.target = SideRecords(target, target.rules, theirs)
        self._source_places = self._places(read, self._fed_by)
        self._target_places = self._places(target.rules, {n: n for n in target.rules.field_names})

    def _places(self, read: MatchRules, fields: Mapping[str, str]) -> list[int | None]:
        """Return where a row that was `read` has the scope, and each field of the shared rules."""
        at = {name: place for place, name in enumerate(read.field_names, 1)}
        return [0, *(at.get(fields.get(name, "")) for name in self.rules.field_names)]

    @property
    def columns(self) -> Mapping[str, Column]:
        own = self.source.config.columns
        return {
            name: own[field] for name, field in self._fed_by.items()
        } | self.target.config.columns

    @property
    def digest(self) -> str:
        digests = self.source.index_config.digest, self.target.index_config.digest
        return codec.digest([*digests, self._fed_by, self.model_match.scopes])

    @property
    def setups(self) -> QuerySet[CrossMatchSetup]:
        return CrossMatchSetup.objects.filter(**self.model_match.content_types)

    @property
    def _reads_encrypted(self) -> bool:
        return self.source.config.reads_encrypted or self.target.config.reads_encrypted

    @cached_property
    def statistics(self) -> Statistics:
        """What the last full scan learnt from both tables, or else from the target's alone."""
        digest = self.setups.values_list("statistics_digest", flat=True).first()
        if not digest:
            return self.target.index_config.statistics
        if _statistics.get(self.model_match, ("",))[0] != digest:
            digest, data = self.setups.values_list("statistics_digest", "statistics").get()
            _statistics[self.model_match] = digest, Statistics.from_bytes(bytes(data))
        stored = _statistics[self.model_match][1]
        return encrypted_fields.KeyedStatistics.of(stored) if self._reads_encrypted else stored

    def stored_statistics(self) -> dict[str, Any]:
        """Return the statistics as values of a `CrossMatchSetup`."""
        learnt = self.statistics
        data = (
            encrypted_fields.for_storage(learnt) if self._reads_encrypted else learnt
        ).to_bytes()
        return {"statistics": data, "statistics_digest": hashlib.sha256(data).hexdigest()}

    def scan(self) -> Iterator[Batch]:
        targets = 0

        def rows() -> Iterator[tuple[str, Row]]:
            nonlocal targets
            for page in self.target.pages():
                targets += len(page)
                yield from zip(page, _picked(page.values(), self._target_places), strict=True)
            for page in self.source.pages():
                yield from zip(page, _picked(page.values(), self._source_places), strict=True)

        config = in_parts.SharedConfig(self.target.config, self.rules, self._reads_encrypted)
        expected = self.target.query().count() + self.source.query().count()
        for found in in_parts.matching_records(config, rows(), expected):
            self.statistics, size = config.statistics, int(found.positions.searchsorted(targets))
            ours, theirs = found.keys[size:], found.keys[:size]
            yield ours, partial(self._find, found.table, ours, theirs, found.pairs)
        self.statistics = config.statistics

    def score(
        self, sources: Rows, targets: Rows, dismissed: Collection[Pair]
    ) -> dict[Pair, Scored]:
        if not (sources and targets):
            return {}
        table = self.table(sources.values(), targets.values())
        candidates = candidate_pairs(table)
        return self._find(table, [*sources], [*targets], candidates, dismissed)

    def table(self, sources: Iterable[Row], targets: Iterable[Row]) -> RecordTable:
        """Put both models' rows in one table, the targets first."""
        rows = [*_picked(targets, self._target_places), *_picked(sources, self._source_places)]
        return RecordTable(self.rules, rows)

    def _find(
        self,
        table: RecordTable,
        sources: Sequence[str],
        targets: Sequence[str],
        candidates: tuple[Indexes, Indexes],
        dismissed: Collection[Pair],
    ) -> dict[Pair, Scored]:
        size = len(targets)

        def keys(record: int, match: int) -> Pair:
            return sources[record - size], targets[match]

        pairs = find_across(
            table,
            self.statistics,
            size,
            *candidates,
            dismissed=lambda record, match: keys(record, match) in dismissed,
        )
        found = {keys(p.record, p.match): Scored.of(p, self.thresholds) for p in pairs}
        for pair in self._marked_as_two_people(found):
            found[pair] = found[pair].for_review(_NOT_DUPLICATES, self.thresholds)
        return found

    def _marked_as_two_people(self, found: Mapping[Pair, Scored]) -> list[Pair]:
        """Return the pairs that would join source records which a person has told apart."""
        schema, by_target = self.model_match.source, defaultdict(list)
        for (key, match_key), scored in found.items():
            if key != UNSAVED and scored.confidence != Confidence.POSSIBLE:
                by_target[match_key].append(key)
        shared = {target: keys for target, keys in by_target.items() if len(keys) > 1}
        groups = [[*map(schema.table.pk, keys)] for keys in shared.values()]
        kinds = dismissals.marked_not_duplicates(schema, groups) if groups else []
        apart = (t for t, kind in zip(shared, kinds, strict=True) if kind)
        return [(key, target) for target in apart for key in shared[target]]

    def explain(self, pairs: Sequence[tuple[Row, Row]]) -> list[Explanation]:
        table = self.table((row for row, _ in pairs), (row for _, row in pairs))
        positions = [(at, len(pairs) + at) for at in range(len(pairs))]
        return list(explain_pairs(table, self.statistics, positions).values())

    def as_targets(self, rows: Iterable[Row]) -> list[Row]:
        return self._as_rows_of(self.target, _picked(rows, self._source_places), {})

    def as_sources(self, rows: Iterable[Row]) -> list[Row]:
        """Return target rows as rows of the source's own rules, to look for candidates with."""
        names = {ours: shared for shared, ours in self._fed_by.items()}
        return self._as_rows_of(self.source, _picked(rows, self._target_places), names)

    def _as_rows_of(
        self, side: SideRecords, rows: Iterable[Row], shared_names: Mapping[str, str]
    ) -> list[Row]:
        """Turn rows of the shared rules into rows of one model's own. A value that the model has
        no field for goes into an empty field of a like kind."""
        own = side.index_config.rules
        names = {name: shared_names.get(name, name) for name in own.field_names}
        spare = [rule for rule in self.rules.fields if rule.field not in names.values()]
        converted: list[Row] = []
        for row in rows:
            shared = dict(zip(self.rules.field_names, row[1:], strict=True))
            values = {name: shared.get(names[name]) for name in names}
            for rule in (rule for rule in spare if shared[rule.field]):
                _put_somewhere(values, own, rule.kind, shared[rule.field])
            converted.append((side.index_scope(row), *values.values()))
        return converted


def _put_somewhere(values: dict[str, Any], rules: MatchRules, kind: str, value: Any) -> None:
    for rule in rules.fields:
        if rule.kind == "full_name" and kind in ("first_name", "last_name"):
            parts = [values[rule.field] or "", value]
            values[rule.field] = " ".join(parts if kind == "last_name" else parts[::-1])
            return
        if rule.kind in (kind, _STANDS_IN.get(kind)) and not values[rule.field]:
            values[rule.field] = value
            return
