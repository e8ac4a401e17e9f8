"""The pages of clean-ups: the list, starting one, following it, and undoing it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from crm_merge import access
from crm_merge.access import SEE_RUNS
from crm_merge.actions import clean_ups, runs
from crm_merge.errors import Refused
from crm_merge.models import CleanUp, CleanUpUndo, Confidence, Merge, Run
from crm_merge.models.clean_ups import Step
from crm_merge.queries import runs as run_queries
from crm_merge.registry import schema_labelled, schemas
from crm_merge.runs import clean_up_order
from crm_merge.schema.schema import Schema
from crm_merge.sets.record_filter import Where
from crm_merge.views import admin_links
from crm_merge.views.base import chosen_schema, find, page, page_url, redirect_to
from crm_merge.views.filter_form import filter_from
from crm_merge.views.formatting import plural
from crm_merge.views.runs import JobForm, email_of

_CONTROLS = {
    "pause": clean_ups.pause_clean_up,
    "resume": clean_ups.resume_clean_up,
    "cancel": clean_ups.cancel_clean_up,
}


def _show(request: HttpRequest, name: str, schema: Schema | None, **context: Any) -> HttpResponse:
    context |= {"schema": schema, "section": "runs", "list_url": page_url("clean_ups", schema)}
    return render(request, f"crm_merge/clean_ups/{name}.html", context)


def _first_model(clean_up: CleanUp) -> Schema | None:
    return schema_labelled(clean_up.labels[0])


@page(*SEE_RUNS)
def clean_up_list(request: HttpRequest) -> HttpResponse:
    schema = chosen_schema(request)
    runs.end_abandoned_runs()
    left = Merge.objects.filter(run__clean_up=OuterRef("pk"), undone_at=None)
    found = access.visible_clean_ups(request.user).filter(access.with_model(schema))
    found = found.annotate(partly=Exists(left)).select_related("undo").prefetch_related("runs")
    shown = Paginator(found.order_by("-pk"), 25).get_page(request.GET.get("page"))
    return _show(
        request,
        "list",
        schema,
        page=shown,
        rows=[(clean_up, run_queries.clean_up_totals(clean_up)) for clean_up in shown],
        live=any(clean_up.is_live for clean_up in shown),
        runs_url=page_url("runs", schema),
        reviewed_url=page_url("runs", schema, kind=Run.Kind.REVIEW.value),
        start_url=page_url("start_clean_up", schema),
        schedules_url=admin_links.url_for("schedules", request),
    )


class StartForm(JobForm):
    models = forms.MultipleChoiceField(
        error_messages={"required": gettext_lazy("Choose which records to clean up.")}
    )
    confidence = forms.ChoiceField(choices=Confidence.choices)
    scan = forms.BooleanField(required=False)

    field_order = ["models"]

    def __init__(self, data: Any, offered: list[Schema]) -> None:
        super().__init__(data, own=offered)
        models: Any = self.fields["models"]
        models.choices = [(schema.label.lower(), schema.label) for schema in offered]

    def chosen(self) -> list[Schema]:
        return [s for s in self.own if s.label.lower() in self.cleaned_data.get("models", ())]

    def clean_where(self) -> Where:
        return filter_from(self.cleaned_data["where"], self.chosen() or self.own)


@page("merge_in_bulk")
def start(request: HttpRequest) -> HttpResponse:
    schema, email = chosen_schema(request), email_of(request.user)
    offered = clean_up_order.in_order(schemas())
    form = StartForm(request.POST if request.method == "POST" else None, offered)
    if not form.is_valid():
        ticked = form.chosen() if form.is_bound else clean_up_order.related_models(schema)
        models = _model_rows(offered, ticked)
        return _show(request, "start", schema, form=form, models=models, email=email)
    asked = form.cleaned_data
    try:
        started = clean_ups.clean_up(
            [chosen.model for chosen in form.chosen()],
            confidence=asked["confidence"],
            scan=asked["scan"],
            background=True,
            **form.job_options(request),
        )
    except Refused as refusal:
        return redirect_to(request, page_url("clean_ups", schema), str(refusal), messages.ERROR)
    return redirect_to(request, page_url("clean_up", None, started.pk))


def _model_rows(offered: list[Schema], ticked: list[Schema]) -> list[dict[str, Any]]:
    steps: list[Step] = clean_up_order.steps_for(offered)
    return [
        {
            "label": (label := schema.label.lower()),
            "name": plural(schema),
            "ticked": schema in ticked,
            "steps": [str(step) for step in steps if step.model == label],
        }
        for schema in offered
    ]


@page(*SEE_RUNS)
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    """Show a clean-up. While it or its undo lasts, the page polls this view for its progress."""
    runs.end_abandoned_runs()
    user = request.user
    clean_up = find(access.visible_clean_ups(user), pk)
    undo = CleanUpUndo.objects.filter(clean_up=clean_up).first()
    being_undone = bool(undo and not undo.finished_at)
    steps, left = clean_up.steps(), clean_up.merges.filter(undone_at=None).count()
    state = clean_up.state
    if any(run and run.state == Run.State.PAUSED for _step, run in steps):
        state = Run.State.PAUSED
    # The buttons are not part of what is replaced, so that no click on one is lost.
    phase = "undoing" if being_undone else "active" if state in Run.ACTIVE else state
    polls = being_undone or not clean_up.finished_at
    polled = bool(request.headers.get("HX-Request") and "phase" in request.GET)
    if polled and (request.GET["phase"] != phase or not polls):
        return HttpResponseClientRefresh()
    earlier = clean_ups.waiting_for(clean_up)
    may_undo = all(access.allowed(user, name) for name in ("undo", "merge_in_bulk"))
    return _show(
        request,
        "progress" if polled else "clean_up",
        _first_model(clean_up),
        clean_up=clean_up,
        steps=steps,
        totals=run_queries.clean_up_totals(clean_up),
        earlier=earlier,
        undo=undo,
        left=left,
        undo_done=max(undo.total - left, 0) if undo else 0,
        phase=phase,
        polls=polls,
        polled=polled,
        may_cancel=runs.may_cancel(user, clean_up),
        can_be_undone=left and may_undo and not being_undone,
    )


@page(*SEE_RUNS)
@require_POST
def control(request: HttpRequest, pk: int) -> HttpResponse:
    clean_up = find(access.visible_clean_ups(request.user), pk)
    if not (step := _CONTROLS.get(request.POST.get("step", ""))):
        raise Http404(_("A clean-up can be paused, resumed or cancelled."))
    return _do(request, step, clean_up)


def _do(request: HttpRequest, action: Any, clean_up: CleanUp) -> HttpResponse:
    url = page_url("clean_up", None, clean_up.pk)
    try:
        action(clean_up, user=request.user)
    except Refused as refusal:
        return redirect_to(request, url, str(refusal), messages.ERROR)
    return redirect_to(request, url)


@page("undo")
def undo(request: HttpRequest, pk: int) -> HttpResponse:
    clean_up = find(access.visible_clean_ups(request.user), pk)
    access.require_undo_clean_up(request.user, clean_up)
    if request.method == "POST":
        return _do(request, clean_ups.start_undo, clean_up)
    left = clean_up.merges.filter(undone_at=None).order_by()
    counts = dict(left.values_list("run").annotate(Count("pk")))
    steps = [(step, run) for step, run in clean_up.steps()[::-1] if run and run.pk in counts]
    notes = [note for _step, run in steps for note in run_queries.notes_for_run(run)]
    return _show(
        request,
        "undo",
        _first_model(clean_up),
        clean_up=clean_up,
        steps=[(step, counts[run.pk]) for step, run in steps],
        expired=left.filter(snapshot="").count(),
        notes=dict.fromkeys(notes),
    )


urlpatterns = [
    path("clean-ups/", clean_up_list, name="clean_ups"),
    path("clean-ups/new/", start, name="start_clean_up"),
    path("clean-ups/<int:pk>/", detail, name="clean_up"),
    path("clean-ups/<int:pk>/control/", control, name="control_clean_up"),
    path("clean-ups/<int:pk>/undo/", undo, name="undo_clean_up"),
]
