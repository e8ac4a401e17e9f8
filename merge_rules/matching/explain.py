"""Say, field by field, why two records do or do not match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from merge_rules.matching.aspects import (
    DIFFERENT,
    MISSING,
    SAME,
    SHARED,
    Aspect,
    Grade,
)
from merge_rules.matching.hashing import Indexes
from merge_rules.matching.judge import JudgedPairs
from merge_rules.matching.rules import Confidence
from merge_rules.matching.table import RecordTable
from merge_rules.translation import gettext_noop as _

_WORDS = {
    Grade.SAME: _("the same"),
    Grade.SHARED: _("the same"),
    Grade.VARIANT: _("one is part of the other"),
    Grade.TYPO: _("one slip apart"),
    Grade.INITIAL: _("the initial fits"),
    Grade.SIMILAR: _("similar"),
    Grade.DIFFERENT: _("different"),
}
_GRADES = tuple(Grade)
#: A shared value is shown as the same one.
_GRADE_NAMES = {grade: grade.name.lower() for grade in Grade} | {Grade.SHARED: "same"}
_SPECIAL_WORDS = {
    ("first_name", Grade.VARIANT): _("a nickname or short form"),
    ("last_name", Grade.VARIANT): _("part of a double name, or another form of it"),
    ("company", Grade.VARIANT): _("a shorter form or an acronym"),
    ("email", Grade.SHARED): _("the same shared inbox"),
    ("email", Grade.VARIANT): _("the same apart from dots"),
    ("email_domain", Grade.SAME): _("at the same domain"),
    ("phone", Grade.VARIANT): _("the same apart from the area code"),
    ("street", Grade.SIMILAR): _("the same road, another number"),
}
#: What each kind is called in a sentence, in the order in which they are named.
_NOUNS = {
    "name": _("name"),
    "first_name": _("first name"),
    "middle_name": _("middle name"),
    "last_name": _("last name"),
    "company": _("company name"),
    "text": _("other text"),
    "identifier": _("identifier"),
    "birthdate": _("date of birth"),
    "email": _("email"),
    "shared_email": _("shared email"),
    "mobile": _("mobile"),
    "phone": _("phone"),
    "website": _("website or domain"),
    "job_title": _("job title"),
    "street": _("street"),
    "postal_code": _("postal code"),
    "city": _("city"),
}
#: A sentence gives only the first reasons, and what speaks against a match comes first.
_MOST_DOUBTS = 2
_TOO_WEAK = _("What agrees is too little, or too common, to be sure.")


@dataclass(frozen=True, slots=True, kw_only=True)
class MatchSummary:
    """What a pair or a set agrees on, by kind, and what keeps it from being certain."""

    same: tuple[str, ...] = ()
    alike: tuple[str, ...] = ()
    different: tuple[str, ...] = ()
    #: The exact rules that are met.
    rules: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def sentence(self, gettext: Callable[[str], str] = str) -> str:
        def listed(kinds: tuple[str, ...]) -> str:
            *nouns, last = (gettext(_NOUNS[kind]) for kind in kinds)
            both = {"first": ", ".join(nouns), "last": last}
            return gettext(_("%(first)s and %(last)s")) % both if nouns else last

        forms = (
            (_("Same %(fields)s."), self.same),
            (_("Similar %(fields)s."), self.alike),
            (_("Different %(fields)s."), self.different),
        )
        parts = [gettext(_("Exact rule: %(rule)s.")) % {"rule": rule} for rule in self.rules]
        parts += [gettext(form) % {"fields": listed(kinds)} for form, kinds in forms if kinds]
        if self.doubts:
            reasons = " ".join(map(gettext, self.doubts[:_MOST_DOUBTS]))
            parts.append(gettext(_("Not certain: %(reasons)s")) % {"reasons": reasons})
        return " ".join(parts)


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
    summary: MatchSummary = MatchSummary()

    def sentence(self, gettext: Callable[[str], str] = str) -> str:
        """Say what agrees and what keeps the pair from being certain. `gettext` translates."""
        return self.summary.sentence(gettext)


def explain(table: RecordTable, judged: JudgedPairs, pair: int) -> Explanation:
    evidence = [
        _evidence(table, table.aspects[name], judged, pair)
        for name, compared in judged.comparison.aspects.items()
        if compared.grades.item(pair) != MISSING
    ]
    notes = [f"{label}." for label, met in judged.exact.items() if met[pair]]
    notes += [reason for reason, vetoed in judged.vetoes.items() if vetoed[pair]]
    if judged.comparison.swapped[pair]:
        notes.append(_("First and last name are swapped."))
    confidence = Confidence.of_rank(int(judged.ranks[pair]))
    summary = summarise(table, judged, [pair], [pair])
    notes += [doubt for doubt in summary.doubts if doubt not in notes and doubt != _TOO_WEAK]
    return Explanation(
        score=float(judged.scores[pair]),
        confidence=confidence,
        evidence=tuple(sorted(evidence, key=lambda item: -item.points)),
        notes=tuple(notes),
        summary=summary,
    )


def summarise(
    table: RecordTable, judged: JudgedPairs, links: Sequence[int], pairs: Sequence[int]
) -> MatchSummary:
    """Sum up a set, given the positions of the pairs that connect it and of all its pairs."""
    worst: dict[str, int] = {}
    for name, aspect in table.aspects.items():
        grades = judged.comparison.aspects[name].grades
        found = [grade for at in links if (grade := grades.item(at)) != MISSING]
        if found and aspect.weight and aspect.kind in _NOUNS:
            worst[aspect.kind] = max(*found, worst.get(aspect.kind, SAME))
    if worst.get("first_name") == worst.get("last_name") == SAME:
        del worst["first_name"], worst["last_name"]
        worst["name"] = SAME
    if worst.get("email") == SHARED:
        worst["shared_email"] = worst.pop("email")
    if worst.get("phone") == SAME:
        worst["mobile"] = worst.pop("phone")
    kinds = [kind for kind in _NOUNS if kind in worst]
    return MatchSummary(
        same=tuple(kind for kind in kinds if worst[kind] <= SHARED),
        alike=tuple(kind for kind in kinds if SHARED < worst[kind] < DIFFERENT),
        different=tuple(kind for kind in kinds if worst[kind] == DIFFERENT),
        rules=tuple(rule for rule, met in judged.exact.items() if any(met[at] for at in links)),
        doubts=_doubts(judged, links, pairs),
    )


def _doubts(judged: JudgedPairs, links: Sequence[int], pairs: Sequence[int]) -> tuple[str, ...]:
    weak = [at for at in links if judged.ranks[at] < Confidence.CERTAIN.rank]
    against = [
        at for at in pairs if judged.conflicting[at] or judged.clashing[at] or judged.vetoed[at]
    ]
    if not weak and not against:
        return ()
    sources = (
        (judged.vetoes, against),
        (judged.safeguards.conflicts, against),
        (judged.safeguards.gaps, weak or against),
    )
    found = (
        reason
        for reasons, wanted in sources
        if wanted
        for reason, flags in reasons.items()
        if any(map(flags.item, wanted))
    )
    return tuple(dict.fromkeys(found)) or (_TOO_WEAK,)


def describe_grade(kind: str, grade: Grade) -> str:
    return _SPECIAL_WORDS.get((kind, grade), _WORDS[grade])


def _evidence(table: RecordTable, aspect: Aspect, judged: JudgedPairs, pair: int) -> Evidence:
    comparison = judged.comparison
    compared = comparison.aspects[aspect.name]
    grade, columns = _GRADES[compared.grades.item(pair)], table.columns[aspect.name]

    def field_of(records: Indexes, codes: Indexes) -> str:
        record, code = records.item(pair), codes.item(pair)
        return next((c.field for c in columns if c.codes.item(record) == code), columns[0].field)

    fields = (columns[0].field, columns[0].field)
    if len(columns) > 1:
        fields = (
            field_of(comparison.left, compared.left),
            field_of(comparison.right, compared.right),
        )
    return Evidence(
        kind=aspect.kind,
        fields=fields,
        grade=_GRADE_NAMES[grade],
        description=describe_grade(aspect.kind, grade),
        points=round(judged.points[aspect.name].item(pair), 1),
    )
