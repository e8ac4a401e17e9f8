"""Runs: starting one, following and controlling it, and undoing it."""

from typing import Any

from django.urls import path
from django.utils.translation import gettext as _
from rest_framework import serializers

from crm_merge import access, actions
from crm_merge.access import SEE_RUNS
from crm_merge.actions import history, runs
from crm_merge.api import errors, fields, lookups
from crm_merge.api.endpoint import Endpoint, Paging, operation
from crm_merge.api.fields import Serializer, StrictSerializer
from crm_merge.api.lookups import find
from crm_merge.models import Confidence, Merge, Run, RunEntry, RunUndo
from crm_merge.queries import runs as run_queries
from crm_merge.runs import held_reasons

_APPROVED = "approved"
_CONFIDENCES = [_APPROVED, *Confidence.values]
_OUTCOMES = [outcome for outcome in RunEntry.Outcome.values if outcome != RunEntry.Outcome.PENDING]


class RunFilter(Paging):
    model = fields.model_field()
    state = fields.Choice(Run.State.values, required=False)
    kind = fields.Choice(Run.Kind.values, required=False)


class NewRunSerializer(StrictSerializer):
    example = {"dry_run": True, "confidence": "certain"}

    model = fields.model_field()
    dry_run = fields.Boolean(help_text="True only reports what would merge.")
    confidence = fields.Choice(
        _CONFIDENCES,
        default=Confidence.CERTAIN.value,
        help_text="The least at which a set merges unapproved. `approved` takes no such set.",
    )
    max_sets = fields.Integer(required=False, min_value=1, max_value=10**9)
    scan_first = fields.Boolean(default=False, help_text="Needs `configure` too.")
    where = fields.where_field()


class RunSerializer(Serializer):
    id = fields.Integer()
    model = fields.ModelLabel()
    kind = fields.Choice(Run.Kind.values)
    action = fields.Choice(
        Merge.Kind.values, help_text="With `convert` or `link`, it counts matches."
    )
    name = fields.Text(allow_blank=True)
    state = fields.Choice(Run.State.values)
    dry_run = fields.Boolean()
    confidence = serializers.SerializerMethodField()
    where = fields.where_field()
    clean_up = fields.Integer(source="clean_up_id", allow_null=True, help_text="If it is a step.")
    total = fields.Integer(help_text="Sets. It is 0 until a worker has chosen them.")
    merged = fields.Integer(help_text="In a dry run, the sets that would merge.")
    held = fields.Integer()
    failed = fields.Integer()
    left = fields.Integer()
    filtered_out = fields.Integer(help_text="Left out by `where`, and not part of `total`.")
    problem = fields.Text(allow_blank=True, help_text="Why it stopped by itself.")
    user = fields.Text(source="user_name", allow_blank=True)
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_null=True)

    def get_confidence(self, run: Run) -> str:
        return run.confidence or _APPROVED


class RunDetailSerializer(RunSerializer):
    no_worker = fields.Boolean(
        help_text="Work has been waiting, and no worker shows a sign of life."
    )


class RuleOfferSerializer(Serializer):
    rule = fields.Object(help_text="An entry for the end of a rule document's `rules`.")
    sentence = fields.Text()


class RunReasonSerializer(Serializer):
    outcome = fields.Choice(_OUTCOMES)
    code = fields.Text()
    field = fields.Text(source="field_name", allow_blank=True)
    message = fields.Text(source="text")
    sets = fields.Integer(help_text="A set with several reasons counts under each.")
    only_reason = fields.Integer(help_text="The sets that have no other reason.")
    offers = RuleOfferSerializer(many=True, help_text="Any one of these rules would free the sets.")


class RunReportSerializer(RunDetailSerializer):
    reasons = RunReasonSerializer(many=True, help_text="Why sets did not merge, commonest first.")


class EntryFilter(Paging):
    outcome = fields.Choice(_OUTCOMES, required=False)


class EntrySerializer(Serializer):
    id = fields.Integer()
    set = fields.Integer(source="duplicate_set_id", allow_null=True)
    match = fields.Integer(source="match_id", allow_null=True)
    records = fields.TextList(
        source="keys", help_text="If it would merge, the survivor comes first."
    )
    outcome = fields.Choice(_OUTCOMES)
    code = fields.Text(allow_blank=True)
    field = fields.Text(allow_blank=True)
    message = fields.Text(allow_blank=True)


class RunUndoSerializer(Serializer):
    run = fields.Integer(source="run_id")
    total = fields.Integer(help_text="Merges.")
    done = fields.Integer(help_text="Undone or refused so far.")
    refused = fields.Integer(source="entries.count")
    notes = fields.TextList(help_text="What did not come back exactly as it was.")
    problem = fields.Text(allow_blank=True, help_text="Why it stopped by itself.")
    user = fields.Text(source="user_name", allow_blank=True)
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_null=True)


class UndoRefusalSerializer(Serializer):
    id = fields.Integer()
    merge = fields.Integer(source="merge_id")
    code = fields.Text()
    message = fields.Text(allow_blank=True)


def with_worker(run: Any) -> Any:
    run.no_worker = run.state in Run.ACTIVE and run_queries.no_worker()
    return run


def _with_progress(undo: Any) -> Any:
    undo.done = run_queries.undo_progress(undo)
    return undo


class RunEndpoint(Endpoint):
    def find(self, pk: int) -> Run:
        return find(access.visible_runs(self.user, only=pk), pk)

    def control(self, step: Any, pk: int) -> Any:
        return with_worker(step(self.find(pk), user=self.user))


class Runs(RunEndpoint):
    @operation("list_runs", needs=SEE_RUNS, query=RunFilter, returns=RunSerializer)
    def get(self) -> Any:
        """List runs, newest first"""
        runs.end_abandoned_runs()
        found = lookups.listed(access.visible_runs(self.user), self.params)
        return self.page(self.filtered(found, state="state", kind="kind"), newest_first=True)

    @operation(
        "start_run",
        needs=("merge_in_bulk",),
        body=NewRunSerializer,
        returns=RunDetailSerializer,
        status=202,
        fails=(409,),
    )
    def post(self) -> Any:
        """Have a worker merge the approved sets, and those that are confident enough"""
        params, user = self.params, self.user
        schema = lookups.schema_named(params.pop("model", None))
        if params["confidence"] == _APPROVED:
            params["confidence"] = ""
        return with_worker(runs.start_run(schema, user=user, **params))


class OneRun(RunEndpoint):
    @operation("get_run", needs=SEE_RUNS, returns=RunReportSerializer)
    def get(self, id: int) -> Any:
        """Follow a run

        It is over once it has `finished_at`. Its merges are at `merges/?run=`.
        """
        runs.end_abandoned_runs()
        run = with_worker(self.find(id))
        run.reasons = held_reasons.reasons(run, self.user)
        return run


class Entries(RunEndpoint):
    @operation("list_run_entries", needs=SEE_RUNS, query=EntryFilter, returns=EntrySerializer)
    def get(self, id: int) -> Any:
        """List the sets that a run held, failed on or would merge"""
        entries = access.visible_entries(self.user).filter(run=self.find(id), outcome__in=_OUTCOMES)
        return self.page(self.filtered(entries, outcome="outcome"))


_CONTROL: dict[str, Any] = {"returns": RunDetailSerializer, "fails": (409,)}


class Pause(RunEndpoint):
    @operation("pause_run", needs=("merge_in_bulk",), **_CONTROL)
    def post(self, id: int) -> Any:
        """Pause a run after its current batches"""
        return self.control(actions.pause_run, id)


class Resume(RunEndpoint):
    @operation("resume_run", needs=("merge_in_bulk",), **_CONTROL)
    def post(self, id: int) -> Any:
        """Resume a paused run"""
        return self.control(actions.resume_run, id)


class Cancel(RunEndpoint):
    @operation("cancel_run", needs=SEE_RUNS, **_CONTROL)
    def post(self, id: int) -> Any:
        """Stop a run for good

        Its merges are kept. To cancel someone else's run takes `merge_in_bulk`.
        """
        return self.control(actions.cancel_run, id)


class Retry(RunEndpoint):
    @operation("retry_run", needs=("merge_in_bulk",), status=202, **_CONTROL)
    def post(self, id: int) -> Any:
        """Start a new run on the sets that this one left unmerged"""
        return self.control(actions.retry_run, id)


class UndoRun(RunEndpoint):
    @operation("get_run_undo", needs=SEE_RUNS, returns=RunUndoSerializer)
    def get(self, id: int) -> Any:
        """Follow the undo of a run"""
        if undo := RunUndo.objects.filter(run=self.find(id)).first():
            return _with_progress(undo)
        raise errors.ApiError(404, "not_found", _("Nobody has started to undo this run."))

    @operation("undo_run", needs=("undo",), returns=RunUndoSerializer, status=202, fails=(409,))
    def post(self, id: int) -> Any:
        """End a run, and undo its merges

        It needs `merge_in_bulk` too, unless the run is one reviewed set.
        """
        return _with_progress(history.start_undo(self.find(id), user=self.user))


class UndoRefusals(RunEndpoint):
    @operation(
        "list_run_undo_refusals", needs=SEE_RUNS, query=Paging, returns=UndoRefusalSerializer
    )
    def get(self, id: int) -> Any:
        """List the merges that a run's undo had to leave"""
        return self.page(run_queries.not_undone(self.find(id), self.user))


urlpatterns = [
    path("runs/", Runs.as_view(), name="runs"),
    path("runs/<int:id>/", OneRun.as_view(), name="run"),
    path("runs/<int:id>/entries/", Entries.as_view(), name="run_entries"),
    path("runs/<int:id>/pause/", Pause.as_view(), name="pause_run"),
    path("runs/<int:id>/resume/", Resume.as_view(), name="resume_run"),
    path("runs/<int:id>/cancel/", Cancel.as_view(), name="cancel_run"),
    path("runs/<int:id>/retry/", Retry.as_view(), name="retry_run"),
    path("runs/<int:id>/undo/", UndoRun.as_view(), name="undo_run"),
    path("runs/<int:id>/undo/refusals/", UndoRefusals.as_view(), name="run_undo_refusals"),
]
