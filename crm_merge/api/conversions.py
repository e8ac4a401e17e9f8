"""Converting and linking: one match at a time, or in a run."""

from typing import Any

from django.urls import path

from crm_merge import actions
from crm_merge.access import SEE_SETS
from crm_merge.actions import conversions
from crm_merge.api import fields, lookups, plans
from crm_merge.api.endpoint import Endpoint, operation
from crm_merge.api.fields import StrictSerializer
from crm_merge.api.matches import CrossMatchEndpoint
from crm_merge.api.merges import MergeDetailSerializer, with_outcome
from crm_merge.api.runs import RunDetailSerializer, with_worker
from crm_merge.models import Confidence, CrossMatch


class ConversionChoicesSerializer(plans.ChoicesSerializer):
    survivor = None  # type: ignore[assignment]


class MatchPreviewSerializer(ConversionChoicesSerializer):
    replace = fields.Boolean(default=False, help_text="A link may replace one to another record.")


class ConvertSerializer(plans.ApprovalSerializer):
    survivor = None  # type: ignore[assignment]


class LinkSerializer(StrictSerializer):
    example = {"replace": False}

    replace = fields.Boolean(default=False, help_text="Replace a link to another record.")
    fingerprint = plans.fingerprint_field()


class NewMatchRunSerializer(StrictSerializer):
    example = {"model": "contacts.lead", "action": "convert", "dry_run": True}

    model = fields.Text(help_text="The model whose records are converted or linked.")
    action = fields.Choice(CrossMatch.Action.values)
    to = fields.Text(required=False, help_text="The other model, if there are several.")
    dry_run = fields.Boolean(help_text="True only reports what would happen.")
    confidence = fields.Choice(Confidence.values, default=Confidence.CERTAIN.value)
    where = fields.where_field()


class MatchEndpoint(CrossMatchEndpoint):
    def choices(self, match: CrossMatch) -> dict[str, Any]:
        """Return the request's choices. `from` may give the converted record's id in a plan."""
        prefix, given = f"{match.schema.label.lower()}:", self.params.get("overrides", {})
        theirs = {n: c for n, c in given.items() if str(c.get("from")).startswith(prefix)}
        ours = {"overrides": {n: c for n, c in given.items() if n not in theirs}}
        choices = plans.choices(match.model_match.survivor, self.params | ours)
        return choices | {"overrides": choices["overrides"] | theirs}


class PreviewMatch(MatchEndpoint):
    @operation(
        "preview_match",
        needs=SEE_SETS,
        body=MatchPreviewSerializer,
        returns=plans.PlanSerializer,
        fails=(409,),
    )
    def post(self, id: int) -> Any:
        """Preview the conversion or the link of a match

        Nothing is changed. Send the plan's fingerprint to `convert/` or `link/`.
        """
        match, replace = self.find(id), self.params["replace"]
        plan = actions.preview_match(match, replace=replace, user=self.user, **self.choices(match))
        return plans.describe(plan, self.user)


_APPLY: dict[str, Any] = {
    "needs": ("merge",),
    "returns": MergeDetailSerializer,
    "status": 201,
    "fails": (409,),
}


class Convert(MatchEndpoint):
    @operation("convert_match", body=ConvertSerializer, **_APPLY)
    def post(self, id: int) -> Any:
        """Convert a record into its match now

        The same request again returns the first conversion. Undo it at `merges/{id}/undo/`.
        """
        match = self.find(id)
        with plans.explaining_refusals(self.params, self.user):
            merge = actions.convert(match, user=self.user, **self.choices(match))
        return with_outcome(merge, self.user)


class Link(MatchEndpoint):
    @operation("link_match", body=LinkSerializer, **_APPLY)
    def post(self, id: int) -> Any:
        """Link a record to its match now

        The same request again returns the first link. Undo it at `merges/{id}/undo/`.
        """
        with plans.explaining_refusals(self.params, self.user):
            merge = actions.link(self.find(id), user=self.user, **self.params)
        return with_outcome(merge, self.user)


class MatchRuns(Endpoint):
    @operation(
        "start_match_run",
        needs=("merge_in_bulk",),
        body=NewMatchRunSerializer,
        returns=RunDetailSerializer,
        status=202,
        fails=(409,),
    )
    def post(self) -> Any:
        """Have a worker convert or link the matches that are confident enough

        Follow it, control it and undo it under `runs/`.
        """
        params, user = self.params, self.user
        source = lookups.schema_named(params.pop("model"))
        to = lookups.schema_named(params.pop("to")).model if "to" in params else None
        # One at a time, so that a second request starts nothing.
        series = f"user {user.pk} {source.label} {params['action']} {params['dry_run']}"
        run = conversions.start_match_run(
            source.model, to=to, background=True, series=series, user=user, **params
        )
        return with_worker(run)


urlpatterns = [
    path("matches/runs/", MatchRuns.as_view(), name="match_runs"),
    path("matches/<int:id>/preview/", PreviewMatch.as_view(), name="preview_match"),
    path("matches/<int:id>/convert/", Convert.as_view(), name="convert_match"),
    path("matches/<int:id>/link/", Link.as_view(), name="link_match"),
]
