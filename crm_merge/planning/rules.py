"""Which rule document applies, and its form as the rule engine needs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext

import merge_rules
from crm_merge.models import RuleSet, RuleVersion
from crm_merge.schema.layout import Layout
from crm_merge.schema.relations import generic_keys
from crm_merge.schema.schema import Schema
from crm_merge.storage import codec
from merge_rules import Problem
from merge_rules.survivorship.vocabulary import DATES


def choose_rules(schema: Schema, given: Any = None) -> RuleVersion:
    """The given document, rule set or version; else the active rule set; else `default_rules`.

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


def saved(version: RuleVersion) -> RuleVersion:
    """The version as a row that a merge or a run can name."""
    if version.pk:
        return version
    return RuleVersion.objects.get_or_create(
        content_type_id=version.content_type_id,
        number=0,
        digest=version.digest,
        defaults={"name": version.name, "document": version.document},
    )[0]


def parse_rules(layout: Layout, document: Any) -> merge_rules.RuleSet:
    """The document, speaking of the model's columns by their labels. Raises InvalidRules."""
    dates = [name for name, kind in layout.kinds.items() if kind in DATES]
    return merge_rules.RuleSet.from_dict(
        document, labels=layout.labels, dates=dates, gettext=gettext
    )


def check_rules(layout: Layout, document: Any) -> list[Problem]:
    """Where a well-formed document does not fit the model's columns. Raises InvalidRules."""
    rule_set = parse_rules(layout, document)
    return rule_set.check(layout.kinds, read_only=layout.read_only)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    """A document parsed once for one model."""

    engine: merge_rules.RuleSet
    #: Any problem here holds every merge: a rule is never skipped.
    problems: list[Problem]
    #: Columns that nothing decides.
    fixed: frozenset[str]

    @classmethod
    def compile(cls, layout: Layout, document: Mapping[str, Any]) -> "Rules":
        engine = parse_rules(layout, document)
        problems = engine.check(layout.kinds, read_only=layout.read_only)
        named = {field for rule in engine.rules for field in rule.decides}
        unnamed_times = {n for n, c in layout.columns.items() if c.automatic and n not in named}
        own = [
            {"name": column.label, **column.rule, "fields": [name]}
            for name, column in layout.columns.items()
            if column.rule and name not in named
        ]
        if implied := [*own, *_generic_key_groups(layout, document)]:
            whole = {**document, "rules": [*document.get("rules", ()), *implied]}
            engine = parse_rules(layout, whole)
        return cls(engine=engine, problems=problems, fixed=layout.read_only | unnamed_times)


def _generic_key_groups(layout: Layout, document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A generic key's two columns mean nothing apart, so the default takes them together."""
    default = {"strategy": "fill_if_empty", **document.get("default", {})}
    return [
        {**default, "fields": [type_field.name, key_field.name]}
        for _, type_field, key_field in generic_keys(layout.table.model)
        if {type_field.name, key_field.name} <= layout.columns.keys()
    ]
