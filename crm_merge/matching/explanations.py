"""Explaining why records match, field by field. Explanations are not stored."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from django.conf import settings
from django.utils.translation import trans_real

from crm_merge import access
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.hide_linked_values import as_seen_by
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.rescore import shown_score
from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from merge_rules.matching import (
    KINDS,
    MAX_CLUSTER,
    Evidence,
    Explanation,
    RecordTable,
    explain_pairs,
    strongest_links,
)

_NAME_PARTS = ("first_name", "middle_name", "last_name")


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldReason:
    """One comparison, such as "First name", "a nickname or short form", 4.8 points."""

    label: str
    description: str
    points: float
    agrees: bool
    fields: tuple[str, str]

    def __str__(self) -> str:
        return f"{self.label}: {self.description}"


@dataclass(frozen=True, slots=True, kw_only=True)
class PairExplanation:
    """Two records, by primary key, and how they compare. `confidence` is None for no match."""

    left: Any
    right: Any
    score: float
    confidence: str | None
    reasons: tuple[FieldReason, ...]
    notes: tuple[str, ...]


def explain(
    schema: Schema, pks: Collection[Any], user: access.User = None
) -> list[PairExplanation]:
    """Return the best pairs that connect these records, strongest first.

    The caller checks that the user may see the records themselves. The list is empty if the model
    has no usable match rules.
    """
    config = MatchConfig(schema)
    rows = MatchRecords(config).read(schema.table.keys(pks)) if config.has_usable_rules else {}
    if not rows:
        return []
    found = [schema.table.pk(key) for key in rows]
    if len(found) <= MAX_CLUSTER:
        pairs = list(combinations(range(len(found)), 2))
    else:
        pairs = [(0, other) for other in range(1, len(found))]
    table = RecordTable(config.rules, rows.values())
    links = strongest_links(table, config.statistics, pairs)
    full = visible_only = explain_pairs(table, config.statistics, links)
    if (seen := as_seen_by(user, config, rows)) != rows:
        visible_only = explain_pairs(
            RecordTable(config.rules, seen.values()), config.statistics, links
        )
    return [
        PairExplanation(
            left=found[a],
            right=found[b],
            score=shown_score(full[at].score, full[at].confidence, config.rules.thresholds),
            confidence=(confidence := full[at].confidence) and confidence.value,
            reasons=reasons_of(visible_only[at], config.columns),
            notes=notes_of(visible_only[at]),
        )
        for at, (a, b) in enumerate(links)
    ]


def reasons_of(explanation: Explanation, columns: Mapping[str, Column]) -> tuple[FieldReason, ...]:
    gettext = translator()
    return tuple(
        FieldReason(
            label=_label(item, columns, gettext),
            description=gettext(item.description),
            points=item.points,
            agrees=item.agrees,
            fields=item.fields,
        )
        for item in explanation.evidence
    )


def notes_of(explanation: Explanation) -> tuple[str, ...]:
    return tuple(map(translator(), explanation.notes)) if explanation.notes else ()


def translator() -> Callable[[str], str]:
    """Return `gettext` for the active language. Finding that language is most of each call."""
    return trans_real.catalog().gettext if settings.USE_I18N else str


def _label(item: Evidence, columns: Mapping[str, Column], gettext: Callable[[str], str]) -> str:
    if item.kind in _NAME_PARTS:
        return gettext(KINDS[item.kind])
    return " / ".join(columns[name].label for name in dict.fromkeys(item.fields))
