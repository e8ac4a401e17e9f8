"""The pages of runs: the list, starting one, following it, and undoing it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from crm_merge import access
from crm_merge.access import SEE_RUNS
from crm_merge.actions import history, runs
from crm_merge.errors import Refused
from crm_merge.exports import csv_file
from crm_merge.models import Confidence, Run, RunUndo, UndoEntry
from crm_merge.queries import runs as run_queries
from crm_merge.registry import schemas
from crm_merge.rules.documents import choose_rules
from crm_merge.schema.schema import Schema
from crm_merge.views import admin_links, run_entries, run_held_reasons
from crm_merge.views.base import chosen_schema, find, page, page_url, redirect_to
from crm_merge.views.filter_form import FilteredForm

_STEPS = {
    "pause": runs.pause_run,
    "resume": runs.resume_run,
    "cancel": runs.cancel_run,
    "retry": runs.retry_run,
}


def _show(request: HttpRequest, name: str, schema: Schema, **context: Any) -> HttpResponse:
    context |= {"schema": schema, "section": "runs", "runs_url": page_url("runs", schema)}
    return render(request, f"crm_merge/runs/{name}.html", context)


@page(*SEE_RUNS)
def run_list(request: HttpRequest) -> HttpResponse:
    schema, reviewed = chosen_schema(request), request.GET.get("kind") == Run.Kind.REVIEW
    runs.end_abandoned_runs()
    found = access.visible_runs(request.user, schema)
    found = (found.filter if reviewed else found.exclude)(kind=Run.Kind.REVIEW)
    found = found.annotate(partly=Exists(UndoEntry.objects.filter(undo__run=OuterRef("pk"))))
    pages = Paginator(found.select_related("undo", "clean_up").order_by("-pk"), 25)
    shown = pages.get_page(request.GET.get("page"))
    return _show(
        request,
        "list",
        schema,
        page=shown,
        reviewed=reviewed,
        live=any(run.is_live for run in shown),
        reviewed_url=page_url("runs", schema, kind=Run.Kind.REVIEW.value),
        start_url=page_url("start_run", schema),
        is_related=len(schemas()) > 1,
        clean_ups_url=page_url("clean_ups", schema),
        start_clean_up_url=page_url("start_clean_up", schema),
        schedules_url=admin_links.url_for("schedules", request),
    )


class JobForm(FilteredForm):
    """What the forms that start a run and a clean-up share."""

    email = forms.BooleanField(required=False)
    # Merging is what must be asked for, so that pressing Enter only starts a dry run.
    merge = forms.BooleanField(required=False)

    def job_options(self, request: HttpRequest) -> dict[str, Any]:
        asked, email = self.cleaned_data, email_of(request.user)
        return {
            "user": request.user,
            "where": asked["where"],
            "dry_run": not asked["merge"],
            "notify": [email] if asked["email"] and email else [],
            "site_url": f"{request.scheme}://{request.get_host()}",
        }


def email_of(user: Any) -> str:
    return getattr(user, user.get_email_field_name(), "")


class StartForm(JobForm):
    confidence = forms.ChoiceField(choices=[("approved", ""), *Confidence.choices])
    max_sets = forms.IntegerField(min_value=1, max_value=10**9, required=False)
    scan_first = forms.BooleanField(required=False)


@page("merge_in_bulk")
def start(request: HttpRequest) -> HttpResponse:
    schema, email = chosen_schema(request), email_of(request.user)
    form = StartForm(request.POST if request.method == "POST" else None, own=[schema])
    if not form.is_valid():
        context = {
            "choices": _choices(schema, request.user),
            "rules": choose_rules(schema),
            "email": email,
        }
        return _show(request, "start", schema, form=form, **context)
    asked = form.cleaned_data
    try:
        run = runs.start_run(
            schema,
            confidence=asked["confidence"] if asked["confidence"] in Confidence.values else "",
            max_sets=asked["max_sets"],
            scan_first=asked["scan_first"],
            **form.job_options(request),
        )
    except Refused as refusal:
        return redirect_to(request, page_url("runs", schema), str(refusal), messages.ERROR)
    return redirect_to(request, page_url("run", schema, run.pk))


def _choices(schema: Schema, user: access.User) -> list[dict[str, Any]]:
    labels = {
        "": _("Only the sets that a person approved"),
        Confidence.CERTAIN.value: _("Approved and certain sets"),
        Confidence.LIKELY.value: _("Approved, certain and likely sets"),
    }
    return [
        {
            "value": confidence or "approved",
            "label": label,
            "sets": run_queries.count_candidates(schema, user, confidence),
        }
        for confidence, label in labels.items()
    ]


@page(*SEE_RUNS)
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    """Show a run. While it or its undo lasts, the page polls this view for its progress."""
    runs.end_abandoned_runs()
    user = request.user
    run = find(access.visible_runs(user, only=pk), pk)
    undo = RunUndo.objects.filter(run=run).first()
    being_undone = bool(undo and not undo.finished_at)
    # The buttons are not part of what is replaced, so that no click on one is lost.
    phase = "undoing" if being_undone else "active" if run.state in Run.ACTIVE else run.state
    context = {
        "run": run,
        "undo": undo,
        "undo_done": run_queries.undo_progress(undo) if undo and being_undone else None,
        "undo_refused": undo.entries.count() if undo else 0,
        "phase": phase,
        "polls": being_undone or not run.finished_at,
        **run_held_reasons.listing(request, run),
        **run_entries.listing(run, user, request.GET.get("show"), request.GET.get("page")),
    }
    if request.headers.get("HX-Request") and "phase" in request.GET:
        if request.GET["phase"] != phase or not context["polls"]:
            return HttpResponseClientRefresh()
        return _show(request, "progress", run.schema, **context, polled=True)
    return _show(
        request,
        "run",
        run.schema,
        **context,
        rules=run_queries.rules_used(run),
        may_cancel=runs.may_cancel(user, run),
        can_be_retried=runs.can_be_retried(run) and not undo,
        can_be_undone=not being_undone
        and access.may_undo_run(user, run)
        and run.merges.filter(undone_at=None).exists(),
    )


@page(*SEE_RUNS)
@require_POST
def control_run(request: HttpRequest, pk: int) -> HttpResponse:
    run = find(access.visible_runs(request.user, only=pk), pk)
    if not (step := _STEPS.get(request.POST.get("step", ""))):
        raise Http404(_("A run can be paused, resumed, cancelled or retried."))
    try:
        run = step(run, user=request.user)
    except Refused as refusal:
        return redirect_to(request, page_url("run", None, pk), str(refusal), messages.ERROR)
    return redirect_to(request, page_url("run", None, run.pk))


@page("undo")
def undo(request: HttpRequest, pk: int) -> HttpResponse:
    run = find(access.visible_runs(request.user, only=pk), pk)
    access.require_undo_run(request.user, run)
    if request.method == "POST":
        try:
            history.start_undo(run, user=request.user)
        except Refused as refusal:
            return redirect_to(request, page_url("run", None, pk), str(refusal), messages.ERROR)
        return redirect_to(request, page_url("run", None, pk))
    left = run_queries.merges(run, request.user).filter(undone_at=None)
    counts = {"standing": left.count(), "expired": left.filter(snapshot="").count()}
    return _show(
        request, "undo", run.schema, run=run, notes=run_queries.notes_for_run(run), **counts
    )


@page(*SEE_RUNS)
def report(request: HttpRequest, pk: int) -> Any:
    run = find(access.visible_runs(request.user, only=pk), pk)
    return StreamingHttpResponse(
        csv_file.lines(run_queries.report(run, request.user)),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, f"run-{run.pk}.csv")},
    )


urlpatterns = [
    path("runs/", run_list, name="runs"),
    path("runs/new/", start, name="start_run"),
    path("runs/<int:pk>/", detail, name="run"),
    path("runs/<int:pk>/steer/", control_run, name="steer_run"),
    path("runs/<int:pk>/undo/", undo, name="undo_run"),
    path("runs/<int:pk>/report.csv", report, name="run_report"),
]
