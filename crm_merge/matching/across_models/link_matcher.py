"""Finding the organisation that a source record belongs to, among the target's records."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from crm_merge.matching.across_models.matcher import (
    Batch,
    Matcher,
    Pair,
    Rows,
    Scored,
    SideRecords,
)
from crm_merge.matching.columns import LinkedColumn
from crm_merge.matching.config import MatchConfig
from crm_merge.schema.columns import Column
from crm_merge.schema.matches import ModelMatch
from merge_rules.matching import (
    AFFILIATION_KINDS,
    AffiliationReader,
    Directory,
    Explanation,
    FieldRule,
    MatchRules,
    Row,
    explain_affiliation,
)

#: Marks the source's fields in an explanation, because both models may have a `name`.
_SOURCE = "source:"


def _naming_rule(rules: MatchRules) -> FieldRule | None:
    """Return the rule for an organisation's name, even if it was taken for another kind."""
    kinds = ("company", "full_name", "text")
    return next((rule for kind in kinds for rule in rules.fields if rule.kind == kind), None)


class LinkMatcher(Matcher):
    def __init__(self, model_match: ModelMatch, source: MatchConfig, target: MatchConfig) -> None:
        super().__init__(model_match, source, target)
        link, naming = model_match.link_field, _naming_rule(target.rules)
        ours = [
            rule
            for rule in source.rules.fields
            if rule.kind in AFFILIATION_KINDS
            and getattr(source.columns[rule.field], "link", None) != link
        ]
        theirs = [
            replace(rule, kind="company") if rule is naming else rule
            for rule in target.rules.fields
            if rule is naming
            or (
                rule.kind in AFFILIATION_KINDS
                and not isinstance(target.columns[rule.field], LinkedColumn)
            )
        ]
        scopes = model_match.scopes or (None, None)
        unlinked = {f"{link.attname}__isnull": True}
        self.source = SideRecords(source, MatchRules(fields=tuple(ours)), scopes[0], **unlinked)
        self.target = SideRecords(target, MatchRules(fields=tuple(theirs)), scopes[1])
        marked = tuple(replace(rule, field=_SOURCE + rule.field) for rule in ours)
        self._read_source = AffiliationReader(MatchRules(fields=marked))
        self._read_target = AffiliationReader(self.target.config.rules)

    @property
    def columns(self) -> Mapping[str, Column]:
        own = self.source.config.columns
        return {_SOURCE + name: column for name, column in own.items()} | self.target.config.columns

    def scan(self) -> Iterator[Batch]:
        if not self.source.query().exists():
            return
        keys: list[str] = []

        def targets() -> Iterator[Row]:
            for page in self.target.pages():
                keys.extend(page)
                yield from page.values()

        directory = Directory(map(self._read_target, targets()))
        for page in self.source.pages():
            yield page, partial(self._find, page, directory, keys)

    def score(
        self, sources: Rows, targets: Rows, dismissed: Collection[Pair]
    ) -> dict[Pair, Scored]:
        directory = Directory(map(self._read_target, targets.values()))
        return self._find(sources, directory, list(targets), dismissed)

    def _find(
        self, sources: Rows, directory: Directory, keys: list[str], dismissed: Collection[Pair]
    ) -> dict[Pair, Scored]:
        return {
            (key, keys[pair.match]): Scored.of(pair, self.thresholds)
            for key, row in sources.items()
            for pair in directory.matches(self._read_source(row))
            if (key, keys[pair.match]) not in dismissed
        }

    def explain(self, pairs: Sequence[tuple[Row, Row]]) -> list[Explanation]:
        return [explain_affiliation(self._read_source(a), self._read_target(b)) for a, b in pairs]

    def as_targets(self, rows: Iterable[Row]) -> list[Row]:
        """Return a row for each name and each domain that the source rows have, once."""
        return self._search_rows(self._read_source, rows)

    def like_targets(self, rows: Iterable[Row]) -> list[Row]:
        """The same for target rows, to look for their branches with."""
        return self._search_rows(self._read_target, rows)

    def _search_rows(self, read: AffiliationReader, rows: Iterable[Row]) -> list[Row]:
        own = self.target.index_config.rules
        kinds = {rule.field: rule.kind for rule in self.target.config.rules.fields}
        found: dict[Row, None] = {}
        for row in rows:
            record = read(row)
            names = [text for text, _rule in read.texts(row, "company")]
            wanted = [{"company": name} for name in (names if record.names else ())]
            wanted += [{"website": domain, "email": f"info@{domain}"} for domain in record.domains]
            # In a chain of many branches, only these single one out.
            places = {kind: min(values, default="") for kind, values in record.places.items()}
            for values in wanted:
                fields = ((places | values).get(kinds.get(name, "")) for name in own.field_names)
                found[self.target.index_scope(row), *fields] = None
        return list(found)
