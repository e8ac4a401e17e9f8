"""Choosing the rule document that applies, and compiling it for the rule engine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext

import merge_rules
from crm_merge.models import RuleSet, RuleVersion
from crm_merge.rules import built_in
from crm_merge.rules.job_change import JobColumns
from crm_merge.schema.layout import Layout
from crm_merge.schema.schema import Schema
from crm_merge.storage import codec
from merge_rules import Problem
from merge_rules.survivorship import Safeguards
from merge_rules.survivorship.vocabulary import DATES


def choose_rules(schema: Schema, given: Any = None) -> RuleVersion:
    """Return the given rules, or else the active rule set, or else `default_rules`.

    The version of a document from code is not saved until something is merged under it.
    """
    if isinstance(given, RuleSet | RuleVersion) and given.content_type_id != schema.content_type.pk:
        raise merge_rules.InvalidRules(f"“{given}” is not a rule set for {schema.label}.")
    if isinstance(given, RuleVersion):
        return given
    versions = RuleVersion.objects.filter(content_type=schema.content_type).order_by("-number")
    if isinstance(given, RuleSet):
        return versions.filter(rule_set=given).latest("number")
    if given is None and (active := versions.filter(rule_set__is_active=True).first()):
        return active
    document = schema.default_rules if given is None else given
    merge_rules.RuleSet.from_dict(document)
    return RuleVersion(
        content_type=schema.content_type,
        name="Default rules" if given is None else "Rules given in code",
        document=document,
        digest=codec.digest(document),
    )


def save_version(version: RuleVersion) -> RuleVersion:
    """Save the version if it is new, so that a merge or a run can refer to it."""
    if version.pk:
        return version
    return RuleVersion.objects.get_or_create(
        content_type_id=version.content_type_id,
        number=0,
        digest=version.digest,
        defaults={"name": version.name, "document": version.document},
    )[0]


def parse_rules(
    layout: Layout, document: Any, safeguards: Safeguards | None = None
) -> merge_rules.RuleSet:
    """Parse a document, using the columns' labels in its sentences. Raises InvalidRules."""
    dates = [name for name, kind in layout.kinds.items() if kind in DATES]
    return merge_rules.RuleSet.from_dict(
        document, labels=layout.labels, dates=dates, gettext=gettext, safeguards=safeguards
    )


def check_rules(layout: Layout, document: Any) -> list[Problem]:
    """Return the ways in which a document does not fit the model. Raises InvalidRules."""
    return _check(layout, parse_rules(layout, document))


def _check(layout: Layout, engine: merge_rules.RuleSet) -> list[Problem]:
    """Check parsed rules. A rule may name a secret, to no effect, but no test may read one."""
    withheld = dict.fromkeys(layout.withheld.keys() - engine.fields_read, "any")
    return engine.check(withheld | layout.kinds, read_only=layout.read_only)


@dataclass(frozen=True, slots=True, kw_only=True)
class CompiledRules:
    """A document and the built-in rules under it, parsed once for one model."""

    engine: merge_rules.RuleSet
    #: Any problem here holds every merge: a rule is never skipped.
    problems: list[Problem]
    #: Columns that nothing decides.
    fixed: frozenset[str]
    #: The columns that the document's own rules decide.
    named: frozenset[str]
    #: Those, and the columns for which a built-in rule says which value is right.
    decided: frozenset[str]
    jobs: JobColumns

    @classmethod
    def compile(cls, layout: Layout, document: Mapping[str, Any]) -> "CompiledRules":
        own = parse_rules(layout, document)
        named = frozenset(field for rule in own.rules for field in rule.decides)
        implied = built_in.rules_for(layout, document.get("default", {}), named)
        whole = {
            **document,
            "rules": [*document.get("rules", ()), *(r.rule for r in implied if r.rule)],
        }
        unnamed_times = {n for n, c in layout.columns.items() if c.automatic and n not in named}
        return cls(
            engine=parse_rules(layout, whole, built_in.safeguards(layout, named)),
            problems=_check(layout, own),
            fixed=layout.read_only | unnamed_times | set(layout.withheld),
            named=named,
            decided=named.union(*(r.fields for r in implied if r.kind in ("refusal", "own"))),
            jobs=JobColumns(layout, named),
        )
