"""Say, field by field, why two records do or do not match."""

from dataclasses import dataclass

from merge_rules.marking import gettext_noop as _
from merge_rules.matching.aspects import Aspect, Grade
from merge_rules.matching.judge import Verdicts
from merge_rules.matching.rules import Confidence
from merge_rules.matching.table import Table

_WORDS = {
    Grade.SAME: _("the same"),
    Grade.SHARED: _("the same"),
    Grade.VARIANT: _("one is part of the other"),
    Grade.TYPO: _("one slip apart"),
    Grade.INITIAL: _("the initial fits"),
    Grade.SIMILAR: _("similar"),
    Grade.DIFFERENT: _("different"),
}
_SPECIAL_WORDS = {
    ("first_name", Grade.VARIANT): _("a nickname or short form"),
    ("email", Grade.SHARED): _("the same shared inbox"),
    ("email", Grade.VARIANT): _("the same apart from dots"),
    ("email_domain", Grade.SAME): _("at the same domain"),
    ("phone", Grade.VARIANT): _("the same apart from the area code"),
    ("street", Grade.SIMILAR): _("the same road, another number"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """One thing that was compared. Each point doubles the odds of a match."""

    kind: str
    #: The field of the first record and the field of the second, which need not be the same.
    fields: tuple[str, str]
    grade: str
    description: str
    points: float

    @property
    def agrees(self) -> bool:
        return self.grade != "different"


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    score: float
    confidence: Confidence | None
    #: Strongest first. A field that either record lacks is not evidence.
    evidence: tuple[Evidence, ...]
    #: Sentences: exact rules that were met, and what forbids the match or keeps it from certain.
    notes: tuple[str, ...]


def explain(table: Table, verdicts: Verdicts, pair: int) -> Explanation:
    evidence = [
        _evidence(table, aspect, verdicts, pair)
        for name, aspect in table.aspects.items()
        if verdicts.comparison.aspects[name].grades[pair] != Grade.MISSING
    ]
    notes = [f"{label}." for label, met in verdicts.exact.items() if met[pair]]
    notes += [reason for reason, vetoed in verdicts.vetoes.items() if vetoed[pair]]
    if verdicts.comparison.swapped[pair]:
        notes.append(_("First and last name are swapped."))
    confidence = Confidence.of_rank(int(verdicts.ranks[pair]))
    if confidence is not Confidence.CERTAIN:
        notes += [reason for reason, doubted in verdicts.doubts.items() if doubted[pair]]
    return Explanation(
        score=float(verdicts.scores[pair]),
        confidence=confidence,
        evidence=tuple(sorted(evidence, key=lambda item: -item.points)),
        notes=tuple(notes),
    )


def _evidence(table: Table, aspect: Aspect, verdicts: Verdicts, pair: int) -> Evidence:
    comparison = verdicts.comparison
    compared = comparison.aspects[aspect.name]
    grade = Grade(compared.grades[pair])
    columns = table.columns[aspect.name]

    def field_of(record: int, code: int) -> str:
        return next((c.field for c in columns if c.codes[record] == code), columns[0].field)

    return Evidence(
        kind=aspect.kind,
        fields=(
            field_of(comparison.left[pair], compared.left[pair]),
            field_of(comparison.right[pair], compared.right[pair]),
        ),
        grade="same" if grade is Grade.SHARED else grade.name.lower(),
        description=_SPECIAL_WORDS.get((aspect.kind, grade), _WORDS[grade]),
        points=round(float(verdicts.points[aspect.name][pair]), 1),
    )
