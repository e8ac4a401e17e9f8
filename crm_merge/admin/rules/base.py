"""What the rule pages share: the admin site's frame, and addresses within that site."""

from typing import Any
from urllib.parse import urlencode

from django.contrib.admin import AdminSite
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import reverse

from crm_merge.models import RuleSet
from crm_merge.registry import content_types, schemas
from crm_merge.schema.schema import Schema
from crm_merge.views.base import as_id

TEMPLATES = "admin/crm_merge/rules"


class Page:
    """One request to one admin site."""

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
        """The editor of a rule set; without one, of a new one made from the rules in force."""
        if rule_set:
            return self.url("ruleset_change", rule_set.pk, **query)
        return self.url("ruleset_add", model=schema.label, **{"start": "in_force"} | query)

    def schema(self) -> Schema:
        """The model that the address names."""
        for schema in schemas():
            if schema.label == self.request.GET.get("model"):
                return schema
        raise Http404("No such model is registered for merging.")


def find(model: Any, pk: str | None, **having: Any) -> Any:
    """A rule set or a version of a model that is still registered."""
    return get_object_or_404(registered(model), pk=as_id(pk), **having)


def registered(model: type[Model]) -> QuerySet[Any]:
    return model._default_manager.filter(content_type__in=content_types())


def active_rule_set(schema: Schema) -> RuleSet | None:
    return RuleSet.objects.filter(content_type=schema.content_type, is_active=True).first()
