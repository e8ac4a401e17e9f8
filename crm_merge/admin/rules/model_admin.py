from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path

from crm_merge import access
from crm_merge.admin.base import ModelAdmin
from crm_merge.admin.rules import base
from crm_merge.admin.sites import register
from crm_merge.models import RuleSet


@register(RuleSet)
class RuleSetAdmin(ModelAdmin):
    """Routes all the rule pages, each of which needs the "configure" permission."""

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access.allowed(request.user, "configure")

    has_module_permission = has_add_permission = has_view_permission
    has_change_permission = has_delete_permission = has_view_permission

    def get_urls(self) -> list[URLPattern]:
        # Commands and workers load the admin too, but not its URLs.
        from crm_merge.admin.rules import offered_rules, override_report, rule_sets, versions
        from crm_merge.admin.rules.editor import RuleEditor

        def add(page: base.AdminPage) -> HttpResponse:
            if "start" not in page.request.GET:
                return rule_sets.start(page)
            return RuleEditor(page.site, page.request, None).respond()

        def change(page: base.AdminPage, object_id: str) -> HttpResponse:
            return RuleEditor(page.site, page.request, base.find(RuleSet, object_id)).respond()

        routes: list[tuple[str, Callable[..., HttpResponse], str]] = [
            ("", rule_sets.overview, "ruleset_changelist"),
            ("add/", add, "ruleset_add"),
            ("offer/", offered_rules.offer, "ruleset_offer"),
            ("shortfalls/", override_report.override_report, "ruleset_shortfalls"),
            ("version/<object_id>/", versions.version, "ruleversion_change"),
            ("version/<object_id>/restore/", versions.restore, "ruleversion_restore"),
            ("<object_id>/change/", change, "ruleset_change"),
            ("<object_id>/history/", versions.history, "ruleset_history"),
            ("<object_id>/compare/", versions.compare, "ruleset_compare"),
            ("<object_id>/delete/", rule_sets.delete, "ruleset_delete"),
        ]
        return [
            path(route, self._guarded(view), name=f"crm_merge_{name}")
            for route, view, name in routes
        ]

    def _guarded(self, view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        def guarded(request: HttpRequest, **arguments: str) -> HttpResponse:
            access.require(request.user, "configure")
            return view(base.AdminPage(self.admin_site, request), **arguments)

        return self.admin_site.admin_view(guarded)
