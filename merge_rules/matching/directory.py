"""Find the organisation that a record belongs to, by its domain and its company name.

A free-mail domain says nothing. A phone or an address only backs up a name or tells branches apart.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from merge_rules.matching import company_names
from merge_rules.matching.across import CrossPair, best_matches
from merge_rules.matching.affiliations import PLACE_KINDS, Affiliation, AffiliationReader
from merge_rules.matching.aspects import Grade
from merge_rules.matching.block import MAX_BLOCK
from merge_rules.matching.employers import grade_employers
from merge_rules.matching.explain import Evidence, Explanation, MatchSummary, describe_grade
from merge_rules.matching.profiles.base import NAMES_DIFFER
from merge_rules.matching.rules import Confidence
from merge_rules.matching.table import Row
from merge_rules.translation import gettext_noop as _

_SHARED_DOMAIN = _("Several organisations have this domain, as branches do.")
_SHARED_NAME = _("Several organisations have this name.")
_MAYBE_BRANCH = _("An organisation with a like name and no domain may be a branch.")
_NO_DOMAIN = _("No domain, phone or street agrees.")
_OTHER_DOMAIN = _("The domains differ.")
_OTHER_UNIT = _("The name may be that of a branch or a sister company.")
_ONLY_DOMAIN = _("Only the domain of one email address agrees.")

#: A match scores its confidence's figure, and more for each thing that agrees.
_SCORES = {Confidence.POSSIBLE: 25, Confidence.LIKELY: 65, Confidence.CERTAIN: 100}
_NAME_POINTS = {Grade.SAME: 12, Grade.TYPO: 8, Grade.VARIANT: 6, Grade.SIMILAR: 2}
_DOMAIN_POINTS, _PLACE_POINTS = 8, 3
#: Of many branches that nothing tells apart, only the first few are offered.
_FIRST_BRANCHES = 3
#: How many organisations that have been read, and names that have been looked up, are remembered.
_MOST_RECENT, _MOST_NAMES = 10_000, 50_000


@dataclass(frozen=True, slots=True)
class _Comparison:
    """How a record's employer compares with one organisation."""

    record: Affiliation
    organisation: Affiliation
    #: The closest name of each, and their grade.
    names: tuple[str, str]
    grade: Grade
    domains: frozenset[str]
    #: The kinds of contact detail that agree.
    places: tuple[str, ...]

    @classmethod
    def of(cls, record: Affiliation, organisation: Affiliation) -> "_Comparison":
        graded = ((grade_employers(a, b), (a, b)) for a in record.names for b in organisation.names)
        grade, names = min(graded, default=(Grade.MISSING, ("", "")))
        domains = frozenset(record.domains.keys() & organisation.domains.keys())
        ours, theirs = record.places, organisation.places
        places = tuple(kind for kind in PLACE_KINDS if ours[kind].keys() & theirs[kind].keys())
        return cls(record, organisation, names, grade, domains, places)

    @property
    def at_one_place(self) -> bool:
        in_one_town = "city" in self.places or "postal_code" in self.places
        return "phone" in self.places or ("street" in self.places and in_one_town)

    @property
    def has_other_domain(self) -> bool:
        return bool(not self.domains and self.record.own_domains and self.organisation.own_domains)

    def verdict(self) -> tuple[Confidence | None, str]:
        """Return the confidence, and what keeps it from being certain."""
        return self._by_domain() if self.domains else self._by_name()

    def _by_domain(self) -> tuple[Confidence, str]:
        record, organisation = self.record, self.organisation
        if self.grade is Grade.MISSING:
            # An address at a second domain may be from an earlier job, or from a provider.
            alone = record.own_domains <= organisation.own_domains
            if alone and self.domains & organisation.websites:
                return Confidence.CERTAIN, ""
            return Confidence.LIKELY, _ONLY_DOMAIN
        if self.grade is Grade.DIFFERENT:
            named = self.names[0].replace(" ", "") in {_label(domain) for domain in self.domains}
            return Confidence.LIKELY if named else Confidence.POSSIBLE, NAMES_DIFFER
        if self.grade is Grade.SIMILAR:
            return Confidence.LIKELY, NAMES_DIFFER
        return (Confidence.LIKELY, _OTHER_UNIT) if self._may_be_unit() else (Confidence.CERTAIN, "")

    def _by_name(self) -> tuple[Confidence | None, str]:
        if self.grade > Grade.TYPO:
            return None, ""
        same, backed = self.grade is Grade.SAME, self.at_one_place
        if self.has_other_domain:
            ours, theirs = (
                set(map(_label, side.own_domains)) for side in (self.record, self.organisation)
            )
            if backed or (same and ours & theirs):
                return Confidence.LIKELY, _OTHER_DOMAIN
            return Confidence.POSSIBLE if same else None, _OTHER_DOMAIN
        if not same:
            slip = self.grade is Grade.TYPO and not self._may_be_unit()
            return Confidence.LIKELY if backed or slip else Confidence.POSSIBLE, NAMES_DIFFER
        if self._may_be_unit():
            return Confidence.LIKELY, _OTHER_UNIT
        return (Confidence.CERTAIN, "") if backed else (Confidence.LIKELY, _NO_DOMAIN)

    def _may_be_unit(self) -> bool:
        """Whether the record names more than the organisation does, such as "Acme Leeds"."""
        ours, theirs = self.names
        one, two = (
            self.record.names[ours].registration,
            self.organisation.names[theirs].registration,
        )
        if one and two and one.forms and two.forms and one.forms != two.forms:
            return True
        if one and one.remark and one.remark != (two.remark if two else ""):
            return True
        if self.grade is Grade.VARIANT and not company_names.is_acronym(theirs, ours):
            added = set(ours.split()) - set(theirs.split()) - company_names.GENERIC_WORDS
            if added and not company_names.is_acronym(ours, theirs):
                return True
        return company_names.names_another_unit(ours, theirs)

    def score(self, confidence: Confidence) -> float:
        points = _NAME_POINTS.get(self.grade, 0) + _PLACE_POINTS * len(self.places)
        return min(100, _SCORES[confidence] + points + _DOMAIN_POINTS * bool(self.domains))

    def evidence(self) -> Iterator[Evidence]:
        record, organisation = self.record, self.organisation
        if self.grade is not Grade.MISSING:
            fields = record.names[self.names[0]].field, organisation.names[self.names[1]].field
            yield _evidence("company", fields, self.grade, _NAME_POINTS.get(self.grade, 0))
        if self.domains:
            fields = record.domains[min(self.domains)], organisation.domains[min(self.domains)]
            yield _evidence("email_domain", fields, Grade.SAME, _DOMAIN_POINTS)
        elif self.has_other_domain:
            one, two = (side.domains[min(side.own_domains)] for side in (record, organisation))
            yield _evidence("email_domain", (one, two), Grade.DIFFERENT, 0)
        for kind in self.places:
            ours, theirs = record.places[kind], organisation.places[kind]
            value = min(ours.keys() & theirs.keys())
            yield _evidence(kind, (ours[value], theirs[value]), Grade.SAME, _PLACE_POINTS)


def _label(domain: str) -> str:
    """`acme` for acme.com and for acme.co.uk."""
    return domain.partition(".")[0].replace("-", "")


def _evidence(kind: str, fields: tuple[str, str], grade: Grade, points: float) -> Evidence:
    words = describe_grade(kind, grade)
    return Evidence(
        kind=kind, fields=fields, grade=grade.name.lower(), description=words, points=points
    )


def explain_affiliation(record: Affiliation, organisation: Affiliation) -> Explanation:
    """Compare a record with one organisation, whatever other organisations there are."""
    comparison = _Comparison.of(record, organisation)
    confidence, doubt = comparison.verdict() if record.scope == organisation.scope else (None, "")
    evidence, doubts = tuple(comparison.evidence()), (doubt,) if doubt else ()
    grades = {e.kind.replace("email_domain", "website"): e.grade for e in evidence}
    summary = MatchSummary(
        same=tuple(kind for kind, grade in grades.items() if grade == "same"),
        alike=tuple(kind for kind, grade in grades.items() if grade not in ("same", "different")),
        different=tuple(kind for kind, grade in grades.items() if grade == "different"),
        doubts=doubts,
    )
    score = comparison.score(confidence) if confidence else 0
    return Explanation(
        score=score, confidence=confidence, evidence=evidence, notes=doubts, summary=summary
    )


class Directory:
    """Organisations, by domain and by name. One look-up takes a bounded number of comparisons.

    To save memory, it keeps only each one's row and names, and reads the row again when needed.
    """

    def __init__(self, organisations: Iterable[Affiliation]) -> None:
        self._rows: list[tuple[AffiliationReader, Row]] = []
        self._names: list[tuple[str, ...]] = []
        self._recent: dict[int, Affiliation] = {}
        self._branches: dict[Hashable, Mapping[Hashable, list[int]]] = {}
        self._alike: dict[Hashable, tuple[int, ...]] = {}
        hashes, holders = array("q"), array("i")
        for at, organisation in enumerate(organisations):
            self._rows.append((organisation.reader, organisation.row))
            self._names.append(tuple(organisation.names))
            if at < _MOST_RECENT:
                self._recent[at] = organisation
            loose = (k for n in organisation.names for k in organisation.loose_keys(n))
            keys = {*organisation.domain_keys(), *organisation.name_keys(), *loose}
            hashes.extend(map(hash, keys))
            holders.extend([at] * len(keys))
        order = np.argsort(hashes, kind="stable")
        self._hashes, self._holders = (np.asarray(each)[order].data for each in (hashes, holders))

    def _organisation(self, at: int) -> Affiliation:
        if at not in self._recent:
            if len(self._recent) >= _MOST_RECENT:
                self._recent.clear()
            read, row = self._rows[at]
            self._recent[at] = read(row)
        return self._recent[at]

    def _holders_of(self, key: Hashable) -> Sequence[int]:
        start = bisect_left(self._hashes, wanted := hash(key))
        return self._holders[start : bisect_right(self._hashes, wanted, start)]

    def matches(self, record: Affiliation, position: int = 0) -> list[CrossPair]:
        """Return the organisations that the record may belong to, best first."""
        keys = [*record.domain_keys(), *record.name_keys()]
        candidates = {at for key in keys for at in self._closest(key, record)}
        candidates.update(at for name in record.names for at in self._named_like(record, name))
        compared = {at: _Comparison.of(record, self._organisation(at)) for at in candidates}
        pairs = []
        for at, comparison in compared.items():
            if confidence := comparison.verdict()[0]:
                score = comparison.score(confidence)
                pair = CrossPair(record=position, match=at, score=score, confidence=confidence)
                doubt = confidence is Confidence.CERTAIN and self._shared(at, comparison)
                pairs.append(pair.doubted(doubt) if doubt else pair)
        return best_matches(_without_other_branches(pairs, compared))

    def _shared(self, own: int, comparison: _Comparison) -> str:
        """Say why the domain or the name does not single this organisation out, if it does not."""
        record = comparison.record
        if any(len(self._holders_of(key)) > 1 for key in record.domain_keys(comparison.domains)):
            return _SHARED_DOMAIN
        organisation = comparison.organisation
        names = organisation.name_keys() if record.names else ()
        if any(len(self._holders_of(key)) > 1 for key in names):
            return _SHARED_NAME
        # A branch's record often has no website, although it uses its head office's domain.
        alike = (at for name in organisation.names for at in self._named_like(organisation, name))
        siteless = any(at != own and not self._organisation(at).own_domains for at in alike)
        return _MAYBE_BRANCH if siteless else ""

    def _closest(self, key: Hashable, record: Affiliation) -> Sequence[int]:
        """Return the key's holders. Of a chain's many branches, those with the record's details."""
        holders = self._holders_of(key)
        if len(holders) <= MAX_BLOCK:
            return holders
        if key not in self._branches:
            by_detail = self._branches[key] = defaultdict(list)
            for at in holders:
                for detail in self._organisation(at).details():
                    by_detail[detail].append(at)
        groups = (self._branches[key].get(detail, []) for detail in record.details())
        near = [at for group in groups if len(group) <= MAX_BLOCK for at in group]
        return [*holders[:_FIRST_BRANCHES], *near]

    def _named_like(self, record: Affiliation, name: str) -> Sequence[int]:
        """Return the organisations whose name is a slip away from this one, or a form of it."""
        if (record.scope, name) not in self._alike:
            if len(self._alike) >= _MOST_NAMES:
                self._alike.clear()
            groups = map(self._holders_of, record.loose_keys(name))
            self._alike[record.scope, name] = tuple(
                at
                for at in {at for group in groups if len(group) <= MAX_BLOCK for at in group}
                if any(grade_employers(name, n) <= Grade.TYPO for n in self._names[at])
            )
        return self._alike[record.scope, name]


def _without_other_branches(
    pairs: list[CrossPair], compared: Mapping[int, _Comparison]
) -> Iterator[CrossPair]:
    """Lower to possible each likely match that agrees on less than another one does."""

    def agreement(pair: CrossPair) -> float:
        return compared[pair.match].score(Confidence.POSSIBLE)

    strong = [pair for pair in pairs if pair.confidence is not Confidence.POSSIBLE]
    most = max(map(agreement, strong), default=0)
    for pair in pairs:
        if pair.confidence is Confidence.LIKELY and agreement(pair) < most:
            yield CrossPair(
                record=pair.record,
                match=pair.match,
                score=agreement(pair),
                confidence=Confidence.POSSIBLE,
                doubt=_("Another organisation fits better."),
            )
        else:
            yield pair
