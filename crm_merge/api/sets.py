"""The routes that list, correct, merge and dismiss duplicate sets."""

from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, prefetch_related_objects
from django.urls import path
from rest_framework import serializers

from crm_merge import access, actions, matching, record_names
from crm_merge.access import SEE_SETS
from crm_merge.actions import edit_sets
from crm_merge.api import fields, lookups, plans
from crm_merge.api.endpoint import Endpoint, Paging, operation
from crm_merge.api.fields import ProblemSerializer, Serializer, StrictSerializer
from crm_merge.api.lookups import find
from crm_merge.api.merges import MergeDetailSerializer, with_outcome
from crm_merge.api.records import ComparisonSerializer
from crm_merge.api.runs import RunDetailSerializer, with_worker
from crm_merge.models import Confidence, DuplicateSet, Member
from crm_merge.queries.causes import causes_of
from crm_merge.queries.queue import TABS, Queue, users_named
from crm_merge.queries.set_search import near_visible_records
from crm_merge.sets import visits

State = DuplicateSet.State


class SetFilter(Paging):
    model = fields.model_field()
    state = fields.Choice(State.values, required=False, help_text="Otherwise all but `closed`.")
    confidence = fields.Choice(Confidence.values, required=False)
    origin = fields.Choice(DuplicateSet.Origin.values, required=False)
    min_size = serializers.IntegerField(required=False, min_value=2, max_value=10**9)
    record = fields.key_filter("The sets that have the record with this id.")
    run = fields.id_filter("The sets of this run.")
    assigned_to = fields.Text(required=False, max_length=200, help_text="A user name.")
    unassigned = serializers.BooleanField(default=False, help_text="Only those that nobody has.")
    caused_by = fields.id_filter("The sets that this merge of linked records brought up.")
    q = fields.Text(
        required=False, max_length=200, help_text="Words from a record's name or details."
    )


class NewSetSerializer(StrictSerializer):
    example = {"records": ["12", "31"]}

    model = fields.model_field()
    records = fields.KeyList(min_length=2)


class ShownSerializer(StrictSerializer):
    shown = fields.KeyList(
        required=False,
        help_text="The set's records as you saw them. With others now, the answer is 409 `stale`.",
    )


def _overrule() -> fields.Boolean:
    return fields.Boolean(
        default=True, help_text="With false, a set that a colleague has approved gets a 409."
    )


class DecisionSerializer(plans.ApprovalSerializer):
    overrule = _overrule()


class DismissalSerializer(ShownSerializer):
    reason = fields.Text(
        default="",
        allow_blank=True,
        max_length=DuplicateSet.LONGEST_REASON,
        help_text="Such as `same household` or `colleagues`.",
    )
    overrule = _overrule()


class ReopenSerializer(StrictSerializer):
    take_records = fields.Boolean(
        default=False, help_text="Take its records back from newer open and held sets."
    )


class UserName(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        options["allow_null"] = True
        super().__init__(**options)

    def to_representation(self, value: Any) -> str:
        return str(value.get_username())


class SplitSerializer(ShownSerializer):
    example = {"records": ["31"]}

    records = fields.KeyList(min_length=1, help_text="The records that leave.")


class SetSerializer(Serializer):
    id = fields.Integer()
    model = fields.ModelLabel()
    name = fields.Text(allow_blank=True, help_text="What one of its records is called.")
    records = fields.TextList(source="keys")
    state = fields.Choice(State.values)
    confidence = fields.Choice(Confidence.values)
    score = fields.Float(allow_null=True)
    reason = fields.Text(
        allow_blank=True,
        help_text="What agrees, and what keeps it from certain. Empty once merged.",
    )
    origin = fields.Choice(DuplicateSet.Origin.values)
    approved = fields.Boolean(source="is_approved")
    problems = ProblemSerializer(many=True, help_text="Why it is held.")
    assigned_to = UserName()
    open_by = fields.TextList(help_text="The user names of the others who have it open.")
    decided_by = UserName(help_text="Who approved, merged or dismissed it.")
    decided_at = fields.DateTime(allow_null=True)
    dismissal_reason = fields.Text(allow_blank=True)
    run = fields.Integer(source="run_id", allow_null=True)
    merge = fields.Integer(source="merge_id", allow_null=True)
    caused_by = serializers.ListField(
        child=fields.Integer(), help_text="The merges of linked records that brought it up."
    )
    created_at = fields.DateTime()
    changed_at = fields.DateTime()


class LinkSerializer(ComparisonSerializer):
    records = fields.TextList()
    confidence = fields.Choice(Confidence.values, allow_null=True, help_text="Null for no match.")


class SetDetailSerializer(SetSerializer):
    matches = LinkSerializer(many=True, help_text="Why its records match, unless it is merged.")


class SplitResultSerializer(Serializer):
    set = SetSerializer()
    new_set = SetSerializer(allow_null=True, help_text="Of the records that left, if several did.")


def _with_names(sets: list[Any], user: access.User) -> list[Any]:
    prefetch_related_objects(sets, "members", "assigned_to", "decided_by")
    visitors = visits.visitors([found.pk for found in sets if found.is_live], user)
    causes = causes_of([found.pk for found in sets], user)
    for found in sets:
        found.caused_by = [merge.pk for merge in causes[found.pk]]
        found.open_by = [visitor.get_username() for visitor in visitors[found.pk]]
        found.keys = found.schema.table.keys(found.member_pks())
    for schema in {found.schema for found in sets}:
        own = [found for found in sets if found.schema is schema]
        # Of a merged set, only the survivor is left.
        name_keys = [s.merge.living_key if s.merge else next(iter(s.keys), None) for s in own]
        names = record_names.names_by_key(schema, set(filter(None, name_keys)), user)
        reasons = matching.describe(schema, own, user)
        for found, key in zip(own, name_keys, strict=True):
            found.name, found.reason = names.get(key or "", ""), reasons[found.pk]
    return sets


class SetEndpoint(Endpoint):
    def find(self, pk: int) -> DuplicateSet:
        return find(access.visible_sets(self.user, only=pk), pk)

    def reload(self, pk: int) -> Any:
        return _with_names([DuplicateSet.objects.get(pk=pk)], self.user)[0]

    def keys(self, found: DuplicateSet, name: str) -> Any:
        given = self.params.get(name)
        return given and [lookups.stored_key(found.schema, key) for key in given]

    def decide(self, action: Any, pk: int) -> Any:
        found = self.find(pk)
        with plans.explaining_refusals(self.params, self.user, found):
            options = {name: self.params[name] for name in self.params.keys() & {"overrule"}}
            options |= plans.choices(found.schema, self.params)
            return action(found, user=self.user, **options)


class Sets(SetEndpoint):
    @operation("list_sets", needs=SEE_SETS, query=SetFilter, returns=SetSerializer)
    def get(self) -> Any:
        """List duplicate sets, oldest first"""
        if "q" not in self.params:
            return self._page(self._visible())[0]
        schema, state = lookups.schema_named(self.params.get("model")), self.params.get("state")
        tab = state if state in TABS else "waiting" if state else "all"
        return Queue(schema=schema, user=self.user, state=tab, q=self.params["q"]).read(self._page)

    def _visible(self) -> QuerySet[DuplicateSet]:
        if len(listed := lookups.listed_schemas(self.params)) != 1:
            return lookups.listed(access.visible_sets(self.user), self.params)
        (schema,) = listed
        near = near_visible_records(schema, self.user)
        return access.visible_sets(self.user, schema).filter(near)

    def _page(self, sets: QuerySet[DuplicateSet]) -> tuple[Any, list[int]]:
        """Return a page of those sets that pass the other filters, and their ids."""
        params, label = self.params, self.params.get("model")
        if "state" not in params:
            sets = sets.exclude(state=State.CLOSED)
        if "record" in params:
            key = lookups.stored_key(lookups.schema_named(label), params["record"])
            sets = sets.filter(Exists(Member.objects.filter(duplicate_set=OuterRef("pk"), key=key)))
        if "assigned_to" in params:
            sets = sets.filter(assigned_to__in=users_named([params["assigned_to"]]))
        if params["unassigned"]:
            sets = sets.filter(assigned_to=None)
        if "caused_by" in params:
            cause = access.visible_merges(self.user).filter(pk=params["caused_by"]).first()
            sets = sets.filter(causes__merge=cause) if cause else sets.none()
        exact = {name: name for name in ("state", "confidence", "origin", "run")}
        sets = self.filtered(sets, **exact, min_size="size__gte").select_related("merge")
        light = sets.defer("outline", "choices", "merge__snapshot", *DuplicateSet.SEARCH_COLUMNS)
        page = self.page(light, lambda found: _with_names(found, self.user))
        return page, [found.pk for found in page["results"]]

    @operation(
        "create_set",
        needs=("review",),
        body=NewSetSerializer,
        returns=SetSerializer,
        status=201,
        fails=(404, 409),
    )
    def post(self) -> Any:
        """Make a set for review

        The records leave any open or held set that they are in. If they are a set already, that
        set is returned.
        """
        schema = lookups.schema_named(self.params.get("model"))
        records = lookups.records(schema, self.params["records"], self.user)
        return self.reload(actions.create_set(records, user=self.user).pk)


class OneSet(SetEndpoint):
    @operation("get_set", needs=SEE_SETS, returns=SetDetailSerializer)
    def get(self, id: int) -> Any:
        """Read a set, and why its records match"""
        (found,) = _with_names([self.find(id)], self.user)
        schema, merged = found.schema, found.state == State.MERGED
        found.matches = [
            {
                "records": schema.table.keys([link.left, link.right]),
                **{n: getattr(link, n) for n in ("score", "confidence", "reasons", "notes")},
            }
            for link in ([] if merged else matching.explain(schema, found.member_pks(), self.user))
        ]
        return found


class PreviewSet(SetEndpoint):
    @operation(
        "preview_set",
        needs=SEE_SETS,
        body=plans.ChoicesSerializer,
        returns=plans.PlanSerializer,
        fails=(409,),
    )
    def post(self, id: int) -> Any:
        """Preview a set's merge

        Nothing is changed. Choices that are left out are those stored with the set.
        """
        return plans.describe(self.decide(actions.preview_set, id), self.user)


_MERGE_OPTIONS: dict[str, Any] = {
    "needs": ("merge",),
    "body": DecisionSerializer,
    "fails": (409,),
}


class MergeSet(SetEndpoint):
    @operation("merge_set", returns=MergeDetailSerializer, **_MERGE_OPTIONS)
    def post(self, id: int) -> Any:
        """Merge a set now

        Your own request again returns the first merge. A colleague's merge gives a 409.
        """
        return with_outcome(self.decide(actions.merge_set, id), self.user)


class Approve(SetEndpoint):
    @operation("approve_set", returns=SetSerializer, **_MERGE_OPTIONS)
    def post(self, id: int) -> Any:
        """Approve a set for the next bulk run"""
        self.decide(actions.approve, id)
        return self.reload(id)


class Enqueue(SetEndpoint):
    @operation("queue_set", returns=RunDetailSerializer, status=202, **_MERGE_OPTIONS)
    def post(self, id: int) -> Any:
        """Approve a set, and have a worker merge it

        The same request again returns the same run.
        """
        return with_worker(self.decide(actions.queue, id))


_REVIEW_OPTIONS: dict[str, Any] = {"needs": ("review",), "fails": (409,)}


class Split(SetEndpoint):
    @operation("split_set", body=SplitSerializer, returns=SplitResultSerializer, **_REVIEW_OPTIONS)
    def post(self, id: int) -> Any:
        """Take records out of a set

        They are marked as not duplicates of the rest. Several become a set of their own.
        """
        found = self.find(id)
        leaving, shown = self.keys(found, "records"), self.keys(found, "shown")
        new = edit_sets.split(found, leaving, shown=shown, user=self.user)
        return {"set": self.reload(id), "new_set": new and self.reload(new.pk)}


class Dismiss(SetEndpoint):
    @operation("dismiss_set", body=DismissalSerializer, returns=SetSerializer, **_REVIEW_OPTIONS)
    def post(self, id: int) -> Any:
        """Mark a set as not duplicates"""
        found = self.find(id)
        options = {name: self.params[name] for name in ("reason", "overrule")}
        actions.dismiss(found, shown=self.keys(found, "shown"), user=self.user, **options)
        return self.reload(id)


class Reopen(SetEndpoint):
    @operation("reopen_set", body=ReopenSerializer, returns=SetSerializer, **_REVIEW_OPTIONS)
    def post(self, id: int) -> Any:
        """Put a queued, dismissed or undone set up for review again

        If a newer set has all its records, that set is returned.
        """
        take = self.params["take_records"]
        return self.reload(edit_sets.reopen(self.find(id), take_records=take, user=self.user).pk)


urlpatterns = [
    path("sets/", Sets.as_view(), name="sets"),
    path("sets/<int:id>/", OneSet.as_view(), name="set"),
    path("sets/<int:id>/preview/", PreviewSet.as_view(), name="preview_set"),
    path("sets/<int:id>/merge/", MergeSet.as_view(), name="merge_set"),
    path("sets/<int:id>/approve/", Approve.as_view(), name="approve_set"),
    path("sets/<int:id>/queue/", Enqueue.as_view(), name="queue_set"),
    path("sets/<int:id>/split/", Split.as_view(), name="split_set"),
    path("sets/<int:id>/dismiss/", Dismiss.as_view(), name="dismiss_set"),
    path("sets/<int:id>/reopen/", Reopen.as_view(), name="reopen_set"),
]
