"""Helpers shared by the rule pages: rendering inside an admin site, and its URLs."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.admin import AdminSite
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.models import DuplicateSet, RuleSet
from crm_merge.registry import content_types, schema_labelled
from crm_merge.runs import recheck
from crm_merge.schema.schema import Schema
from crm_merge.views.base import as_id

TEMPLATES = "admin/crm_merge/rules"


class AdminPage:
    """Renders templates and builds URLs for one request to one admin site."""

    def __init__(self, site: AdminSite, request: HttpRequest) -> None:
        self.site = site
        self.request = request
        request.current_app = site.name

    def render(self, template: str, title: str, **context: Any) -> TemplateResponse:
        frame = {**self.site.each_context(self.request), "opts": RuleSet._meta, "title": title}
        return TemplateResponse(self.request, f"{TEMPLATES}/{template}.html", frame | context)

    def url(self, name: str, *args: Any, **query: Any) -> str:
        path = reverse(f"admin:crm_merge_{name}", args=args, current_app=self.site.name)
        return f"{path}?{urlencode(query)}" if query else path

    def editor_url(self, schema: Schema, rule_set: RuleSet | None, **query: Any) -> str:
        """Return the editor's URL for a rule set, or for a new copy of the active rules."""
        if rule_set:
            return self.url("ruleset_change", rule_set.pk, **query)
        return self.url("ruleset_add", model=schema.label, **{"start": "in_force"} | query)

    def report_on_queue(self, schema: Schema, held_before: int) -> None:
        """Say what a change of rules has done to the queue, and whether more is to come."""
        if (held := held_count(schema, self.request.user)) != held_before:
            sentence = _("Sets held for a person: %(now)s, where there were %(before)s.")
            messages.info(self.request, sentence % {"now": held, "before": held_before})
        if recheck.is_pending(schema):
            sentence = _("The rest of the queue is being checked, so its counts may still change.")
            messages.info(self.request, sentence)

    def schema(self) -> Schema:
        """Return the schema that `?model=` names, or raise Http404."""
        if schema := schema_labelled(self.request.GET.get("model", "")):
            return schema
        raise Http404("No such model is registered for merging.")


def find(model: Any, pk: str | None, **having: Any) -> Any:
    """Return a rule set or version by id, or raise Http404 if its model is not registered."""
    return get_object_or_404(registered(model), pk=as_id(pk), **having)


def registered(model: type[Model]) -> QuerySet[Any]:
    return model._default_manager.filter(content_type__in=content_types())


def active_rule_set(schema: Schema) -> RuleSet | None:
    return RuleSet.objects.filter(content_type=schema.content_type, is_active=True).first()


def held_count(schema: Schema, user: access.User) -> int:
    return access.visible_sets(user, schema).filter(state=DuplicateSet.State.HELD).count()


def usual_name(schema: Schema) -> str:
    return _("%(model)s rules") % {"model": capfirst(schema.model._meta.verbose_name)}
