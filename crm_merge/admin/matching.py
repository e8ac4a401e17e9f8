"""Match rules and scans in the admin."""

from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from crm_merge import access, actions
from crm_merge.actions import match_rules, scans
from crm_merge.admin.base import ListAdmin
from crm_merge.admin.matching_changes import differences, effect_context
from crm_merge.admin.matching_forms import MatchRulesForms
from crm_merge.admin.sites import register
from crm_merge.errors import Refused
from crm_merge.matching.config import MatchConfig
from crm_merge.models import MatchRuleVersion, MatchSetup, Scan
from crm_merge.registry import content_types, matched_models, schema_labelled, schemas
from crm_merge.schema.schema import Schema
from crm_merge.sets import record_filter
from crm_merge.templatetags.crm_merge_pages import with_zone
from crm_merge.views.base import as_id
from crm_merge.views.filter_form import FilteredForm
from crm_merge.views.formatting import plural

_VERSIONS_PER_PAGE = 25


class _ConfigureAdmin(ListAdmin):
    permission = "configure"

    def url(self, name: str, *args: object) -> str:
        return reverse(f"admin:crm_merge_{name}", args=args, current_app=self.admin_site.name)


def _schema(label: str) -> Schema:
    if schema := schema_labelled(label):
        return schema
    raise Http404


def _version(schema: Schema, number: int | None) -> MatchRuleVersion | None:
    return match_rules.match_rule_versions(schema.model).filter(number=number or 0).first()


def _changes(
    setup: MatchConfig, old: MatchRuleVersion | None, new: MatchRuleVersion | MatchSetup
) -> list[dict[str, str]]:
    """List the differences between two versions. Before the first come the defaults."""
    before, after = (match_rules.document_of(setup, v) for v in (old or MatchSetup(), new))
    return differences(before, after, setup.columns)


@register(MatchSetup)
class MatchRulesAdmin(_ConfigureAdmin):
    """A page for each registered model, whether or not it has stored rules."""

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("", guarded(self.models_view), name="crm_merge_matchsetup_changelist"),
            path("<label>/", guarded(self.rules_view), name="crm_merge_matchsetup_edit"),
            path("<label>/scan/", guarded(self.scan_view), name="crm_merge_matchsetup_scan"),
            path(
                "<label>/scan-some/",
                guarded(self.scan_some_view),
                name="crm_merge_matchsetup_scan_some",
            ),
            path(
                "<label>/versions/",
                guarded(self.versions_view),
                name="crm_merge_matchsetup_versions",
            ),
        ]

    def _page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        context = {**self.admin_site.each_context(request), "opts": self.opts, **context}
        return TemplateResponse(request, f"admin/crm_merge/matchsetup/{template}.html", context)

    def models_view(self, request: HttpRequest) -> HttpResponse:
        access.require(request.user, "configure")
        rows = sorted(
            (self._summary(s, request.user) for s in schemas()), key=lambda row: row["name"]
        )
        scanning = any(row["scan"] and row["scan"].is_active for row in rows)
        return self._page(request, "models", title=_("Match rules"), rows=rows, scanning=scanning)

    def _summary(self, schema: Schema, user: access.User) -> dict[str, Any]:
        setup = MatchConfig(schema)
        scan = Scan.objects.filter(content_type=schema.content_type).order_by("pk").last()
        row = {"name": plural(schema), "label": schema.table.label, "stored": setup.stored}
        if scan:
            scan, row["stopped"] = access.scan_as_seen_by(user, scan), scans.has_stopped(scan)
        try:
            fields = [setup.columns[name].label for name in setup.rules.field_names]
        except Refused as refusal:
            return row | {"scan": scan, "problem": str(refusal)}
        outdated = scan and scan.state == Scan.State.DONE and scan.rules_digest != setup.digest
        return row | {"scan": scan, "fields": fields, "outdated": outdated}

    def rules_view(self, request: HttpRequest, label: str) -> HttpResponse:
        access.require(request.user, "configure")
        schema = _schema(label)
        setup = MatchConfig(schema).with_derived_columns()
        data = request.POST if request.method == "POST" else None
        restoring = None if data else _version(schema, as_id(request.GET.get("version")))
        shown = match_rules.document_of(setup, restoring or setup.stored)
        editor, context = MatchRulesForms(shown, setup.columns, data), {}
        based_on = as_id(data.get("based_on")) if data else None
        if restoring:
            note = _("Restored version %(number)s") % {"number": restoring.number}
            editor.settings.initial["note"] = note
        try:
            if restoring:
                context = self._effect(request, schema, shown)
            elif data and "_effect" in data:
                if editor.is_valid():
                    context = self._effect(request, schema, editor.document())
            elif data and ("_reset" in data or editor.is_valid()):
                document, note = (
                    (None, "") if "_reset" in data else (editor.document(), editor.note)
                )
                match_rules.save_match_rules(
                    schema.model, document, based_on=based_on, note=note, user=request.user
                )
                return self._saved(request, schema)
        except Refused as refusal:
            if refusal.code == "edited_meanwhile":
                # Show what the other person changed. Saving again then replaces it knowingly.
                setup = MatchConfig(schema).with_derived_columns()
                theirs = _changes(setup, _version(schema, based_on), setup.stored)
                context, based_on = {"conflict": str(refusal), "theirs": theirs}, None
            elif data:
                editor.settings.add_error(None, str(refusal))
            else:
                messages.warning(request, str(refusal))
        return self._page(
            request,
            "effect" if data and data.get("_effect") == "alone" else "rules",
            title=_("Match rules for %s") % schema.model._meta.verbose_name_plural,
            name=plural(schema),
            label=schema.table.label,
            editor=editor,
            proposed=setup.stored.document is None,
            current=setup.stored.version,
            based_on=setup.stored.version if based_on is None else based_on,
            restoring=restoring,
            trying=bool(data and "_effect" in data),
            **context,
        )

    def _effect(self, request: HttpRequest, schema: Schema, document: Any) -> dict[str, Any]:
        effect = match_rules.preview_match_rules(schema.model, document, user=request.user)
        return {"effect": effect_context(schema, effect, request.user)}

    def versions_view(self, request: HttpRequest, label: str) -> HttpResponse:
        access.require(request.user, "configure")
        schema = _schema(label)
        setup = MatchConfig(schema).with_derived_columns()
        versions = match_rules.match_rule_versions(schema.model)
        page = Paginator(versions, _VERSIONS_PER_PAGE).get_page(request.GET.get("page"))
        older = versions.filter(number__in=[version.number - 1 for version in page])
        by_number = {version.number: version for version in older}
        return self._page(
            request,
            "versions",
            title=_("Versions of the match rules for %s") % schema.model._meta.verbose_name_plural,
            name=plural(schema),
            label=schema.table.label,
            page=page,
            versions=[(v, _changes(setup, by_number.get(v.number - 1), v)) for v in page],
            current=setup.stored.version,
        )

    def _saved(self, request: HttpRequest, schema: Schema) -> HttpResponse:
        messages.success(request, _("The match rules are saved. Sets change at the next scan."))
        if "_scan" in request.POST:
            return self.scan_view(request, schema.table.label)
        if request.POST.keys() & {"_continue", "_reset"}:
            return redirect(self.url("matchsetup_edit", schema.table.label))
        return redirect(self.url("matchsetup_changelist"))

    def scan_some_view(self, request: HttpRequest, label: str) -> HttpResponse:
        access.require(request.user, "configure")
        schema, data = _schema(label), request.POST if request.method == "POST" else None
        form = FilteredForm(data, own=[schema], others=matched_models(schema))
        if form.is_valid():
            return self.scan_view(request, label, form.cleaned_data["where"])
        title = _("Scan some %s") % schema.model._meta.verbose_name_plural
        return self._page(request, "scan_some", form=form, title=title, name=plural(schema))

    def scan_view(self, request: HttpRequest, label: str, where: Any = None) -> HttpResponse:
        access.require(request.user, "configure")
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        try:
            incremental = "incremental" in request.POST
            model = _schema(label).model
            actions.start_scan(model, incremental=incremental, where=where, user=request.user)
        except Refused as refusal:
            messages.error(request, str(refusal))
        return redirect(self.url("matchsetup_changelist"))


@register(Scan)
class ScanAdmin(_ConfigureAdmin):
    list_display = ["id", "about", "started", "user", "kind", "outcome", "read", "sets"]
    list_display_links = None
    list_filter = ["state"]
    list_select_related = ["user"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return Scan.objects.filter(content_type__in=content_types())

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.changelist_view)
        # Django's own title asks the user to select a row, but a scan has no page.
        options = {"extra_context": {"title": _("Scans")}}
        return [path("", view, options, name="crm_merge_scan_changelist")]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing: Any = super().get_changelist_instance(request)
        listing.result_list = [access.scan_as_seen_by(request.user, s) for s in listing.result_list]
        return listing

    @admin.display(description=_("started"), ordering="created_at")
    def started(self, scan: Scan) -> str:
        return with_zone(scan.created_at)

    @admin.display(description=_("kind"))
    def kind(self, scan: Scan) -> str:
        kind = _("Incremental") if scan.incremental else _("Full")
        return "; ".join([str(kind), *record_filter.describe(scan.where)])

    @admin.display(description=_("records"))
    def read(self, scan: Scan) -> int | None:
        return scan.records if scan.state == Scan.State.DONE else None

    @admin.display(description=_("sets"))
    def sets(self, scan: Scan) -> str:
        totals = {
            _("new"): scan.sets_created,
            _("changed"): scan.sets_updated,
            _("closed"): scan.sets_closed,
        }
        shown = [(count, word) for word, count in totals.items() if count is not None]
        return format_html_join("", "<div>{}&nbsp;{}</div>", shown)

    @admin.display(description=_("state"))
    def outcome(self, scan: Scan) -> str:
        if scan.state == Scan.State.RUNNING:
            return format_html("{}, {}%", scan.get_stage_display(), scan.percent)
        return " ".join([scan.get_state_display() + ("." if scan.error else ""), scan.error])
