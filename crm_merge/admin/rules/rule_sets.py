"""The rule sets of each model, and the pages that start and delete one."""

from dataclasses import dataclass

from django.contrib import messages
from django.db.models import Max, OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from crm_merge.actions.rules import delete_rules
from crm_merge.admin.rules import base, built_in, presets
from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.errors import Refused
from crm_merge.models import RuleSet, RuleVersion
from crm_merge.registry import schemas
from crm_merge.rules.documents import check_rules
from crm_merge.rules.overruled import Overruled, overruled_by
from crm_merge.views.formatting import plural
from merge_rules import InvalidRules


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRules:
    label: str
    records: str
    rule_sets: list[RuleSet]
    active: RuleSet | None
    default_rules: int
    sections: list[built_in.Section]
    #: The built-in rules whose protection the rules in force give up.
    risks: list[Overruled]
    #: Why the rules in force hold every merge, if they do.
    problems: list[str]
    editor_url: str


def overview(page: base.AdminPage) -> HttpResponse:
    stored = list(
        base.registered(RuleSet)
        .annotate(number=Max("versions__number"), saved_at=Max("versions__created_at"))
        .order_by("-is_active", "name")
    )
    latest = RuleVersion.objects.filter(rule_set=OuterRef("pk")).order_by("-number")
    active = RuleSet.objects.filter(is_active=True).annotate(
        in_force=Subquery(latest.values("document")[:1])
    )
    documents = dict(active.values_list("content_type", "in_force"))
    models = []
    for schema in schemas():
        own = [found for found in stored if found.content_type_id == schema.content_type.pk]
        in_force = next((found for found in own if found.is_active), None)
        document = documents.get(schema.content_type.pk, schema.default_rules)
        field_choices = FieldChoices(schema)
        try:
            problems = [problem.message for problem in check_rules(field_choices.layout, document)]
            overruled = overruled_by(field_choices.layout, document)
        except InvalidRules as error:
            problems, overruled = [str(error)], []
        models.append(
            ModelRules(
                label=schema.label,
                records=plural(schema),
                rule_sets=own,
                active=in_force,
                sections=built_in.sections(field_choices, overruled),
                risks=[found for found in overruled if found.risk],
                default_rules=len(schema.default_rules.get("rules", ())),
                problems=problems[:5],
                editor_url=page.editor_url(schema, in_force),
            )
        )
    return page.render("overview", _("Merge rules"), models=models)


def start(page: base.AdminPage) -> HttpResponse:
    offered = [page.schema()] if "model" in page.request.GET else schemas()
    if len(offered) != 1:
        models = [(schema.label, plural(schema)) for schema in offered]
        return page.render("start", _("New rule set"), models=models)
    (schema,) = offered
    return page.render(
        "start",
        _("New rule set: %(records)s") % {"records": plural(schema)},
        label=schema.label,
        active=base.active_rule_set(schema),
        presets=presets.presets(schema),
    )


def delete(page: base.AdminPage, object_id: str) -> HttpResponse:
    rule_set = base.find(RuleSet, object_id)
    if page.request.method != "POST":
        title = _("Delete %(name)s?") % {"name": rule_set.name}
        return page.render("delete", title, rule_set=rule_set)
    try:
        delete_rules(rule_set, user=page.request.user)
    except Refused as refusal:
        messages.error(page.request, str(refusal))
    else:
        messages.success(page.request, _("“%(name)s” is deleted.") % {"name": rule_set.name})
    return redirect(page.url("ruleset_changelist"))
