"""Clean-ups: starting one, following and controlling it, and undoing it as a whole."""

from typing import Any

from django.urls import path
from django.utils.translation import gettext as _

from crm_merge import access, actions
from crm_merge.access import SEE_RUNS
from crm_merge.actions import clean_ups, runs
from crm_merge.api import errors, fields, lookups
from crm_merge.api.endpoint import Endpoint, Paging, operation
from crm_merge.api.fields import Serializer, StrictSerializer
from crm_merge.api.lookups import find
from crm_merge.api.runs import RunSerializer, with_worker
from crm_merge.models import CleanUp, CleanUpUndo, Confidence, Merge, Run


class CleanUpFilter(Paging):
    state = fields.Choice(Run.State.values, required=False)


class NewCleanUpSerializer(StrictSerializer):
    example = {"dry_run": True, "where": [{"field": "source", "in": ["salesforce"]}]}

    models = fields.TextList(
        child=fields.Text(), required=False, min_length=1, help_text="Otherwise all of them."
    )
    dry_run = fields.Boolean(help_text="True only reports what would happen.")
    confidence = fields.Choice(Confidence.values, default=Confidence.CERTAIN.value)
    scan = fields.Boolean(default=True, help_text="Scan each model first. Needs `configure` too.")
    where = fields.where_field()
    max_sets = fields.Integer(required=False, min_value=1, max_value=10**9, help_text="In a step.")


class StepSerializer(Serializer):
    action = fields.Choice(Merge.Kind.values)
    model = fields.Text()
    to = fields.Text(allow_blank=True, help_text="The other model of a conversion or a link.")
    run = RunSerializer(allow_null=True, help_text="It is null until the step begins.")


class CleanUpSerializer(Serializer):
    id = fields.Integer()
    name = fields.Text(allow_blank=True)
    state = fields.Choice(Run.State.values)
    models = fields.TextList(source="labels")
    dry_run = fields.Boolean()
    where = fields.where_field()
    problem = fields.Text(allow_blank=True, help_text="Why it stopped by itself.")
    user = fields.Text(source="user_name", allow_blank=True)
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_null=True)


class CleanUpDetailSerializer(CleanUpSerializer):
    steps = StepSerializer(source="shown_steps", many=True)
    no_worker = fields.Boolean(
        help_text="Work has been waiting, and no worker shows a sign of life."
    )


class CleanUpUndoSerializer(Serializer):
    clean_up = fields.Integer(source="clean_up_id")
    total = fields.Integer(help_text="Merges, conversions and links.")
    left = fields.Integer(help_text="Not undone. At the end, each run's `undo/refusals/` says why.")
    problem = fields.Text(allow_blank=True, help_text="Why it stopped by itself.")
    user = fields.Text(source="user_name", allow_blank=True)
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_null=True)


def _with_steps(clean_up: Any) -> Any:
    clean_up.shown_steps = [step._asdict() | {"run": run} for step, run in clean_up.steps()]
    return with_worker(clean_up)


def _with_progress(undo: Any) -> Any:
    undo.left = undo.clean_up.merges.filter(undone_at=None).count()
    return undo


class CleanUpEndpoint(Endpoint):
    def find(self, pk: int) -> CleanUp:
        return find(access.visible_clean_ups(self.user), pk)

    def control(self, step: Any, pk: int) -> Any:
        return _with_steps(step(self.find(pk), user=self.user))


_CONTROL: dict[str, Any] = {"returns": CleanUpDetailSerializer, "fails": (409,)}


class CleanUps(CleanUpEndpoint):
    @operation("list_clean_ups", needs=SEE_RUNS, query=CleanUpFilter, returns=CleanUpSerializer)
    def get(self) -> Any:
        """List clean-ups, newest first"""
        runs.end_abandoned_runs()
        found = access.visible_clean_ups(self.user)
        return self.page(self.filtered(found, state="state"), newest_first=True)

    @operation(
        "start_clean_up",
        needs=("merge_in_bulk",),
        body=NewCleanUpSerializer,
        status=202,
        **_CONTROL,
    )
    def post(self) -> Any:
        """Have a worker merge, convert and link several models in the right order"""
        labels = self.params.pop("models", None)
        models = labels and [lookups.schema_named(label).model for label in labels]
        return _with_steps(actions.clean_up(models, background=True, user=self.user, **self.params))


class OneCleanUp(CleanUpEndpoint):
    @operation("get_clean_up", needs=SEE_RUNS, returns=CleanUpDetailSerializer)
    def get(self, id: int) -> Any:
        """Follow a clean-up

        It is over once it has `finished_at`. Each step is a run, with its details under `runs/`.
        """
        runs.end_abandoned_runs()
        return _with_steps(self.find(id))


class Pause(CleanUpEndpoint):
    @operation("pause_clean_up", needs=("merge_in_bulk",), **_CONTROL)
    def post(self, id: int) -> Any:
        """Pause a clean-up after its current batches"""
        return self.control(actions.pause_clean_up, id)


class Resume(CleanUpEndpoint):
    @operation("resume_clean_up", needs=("merge_in_bulk",), **_CONTROL)
    def post(self, id: int) -> Any:
        """Resume a paused clean-up"""
        return self.control(actions.resume_clean_up, id)


class Cancel(CleanUpEndpoint):
    @operation("cancel_clean_up", needs=SEE_RUNS, **_CONTROL)
    def post(self, id: int) -> Any:
        """Stop a clean-up for good

        What it has done is kept. To cancel someone else's takes `merge_in_bulk`.
        """
        return self.control(actions.cancel_clean_up, id)


class Undo(CleanUpEndpoint):
    @operation("get_clean_up_undo", needs=SEE_RUNS, returns=CleanUpUndoSerializer)
    def get(self, id: int) -> Any:
        """Follow the undo of a clean-up"""
        if undo := CleanUpUndo.objects.filter(clean_up=self.find(id)).first():
            return _with_progress(undo)
        raise errors.ApiError(404, "not_found", _("Nobody has started to undo this clean-up."))

    @operation(
        "undo_clean_up", needs=("undo",), returns=CleanUpUndoSerializer, status=202, fails=(409,)
    )
    def post(self, id: int) -> Any:
        """End a clean-up, and undo all its steps

        It needs `merge_in_bulk` too.
        """
        return _with_progress(clean_ups.start_undo(self.find(id), user=self.user))


urlpatterns = [
    path("clean-ups/", CleanUps.as_view(), name="clean_ups"),
    path("clean-ups/<int:id>/", OneCleanUp.as_view(), name="clean_up"),
    path("clean-ups/<int:id>/pause/", Pause.as_view(), name="pause_clean_up"),
    path("clean-ups/<int:id>/resume/", Resume.as_view(), name="resume_clean_up"),
    path("clean-ups/<int:id>/cancel/", Cancel.as_view(), name="cancel_clean_up"),
    path("clean-ups/<int:id>/undo/", Undo.as_view(), name="undo_clean_up"),
]
