"""Rule sets, which decide what survives, and match rules, which decide what is a duplicate."""

from typing import Any

from django.db.models import OuterRef, Subquery
from django.urls import path
from django.utils.translation import gettext as _
from rest_framework import serializers

from crm_merge.actions import match_rules, rules
from crm_merge.api import errors, fields, lookups
from crm_merge.api.endpoint import Endpoint, Paging, operation
from crm_merge.api.fields import Serializer, StrictSerializer
from crm_merge.models import Confidence, MatchSetup, RuleSet, RuleVersion
from crm_merge.registry import schema_labelled
from crm_merge.rules.documents import choose_rules
from crm_merge.rules.overruled import overruled_by

_CONFIGURE = ("configure",)


class RuleSetFilter(Paging):
    model = fields.model_field()
    active = serializers.BooleanField(required=False)


def _active_version_field() -> fields.Integer:
    return fields.Integer(
        required=False,
        allow_null=True,
        min_value=1,
        max_value=fields.MAX_ID,
        help_text="The `active_version` that you read. If `active` would reverse a switch that "
        "someone has made since, the answer is 409.",
    )


class RuleSetChangeSerializer(StrictSerializer):
    example = {"active": True}

    name = fields.Text(required=False, max_length=rules.MAX_NAME)
    active = fields.Boolean(
        required=False, help_text="True switches the model's other rule sets off."
    )
    document = fields.Object(required=False, help_text="A rule document.")
    note = fields.Text(required=False, allow_blank=True, max_length=rules.MAX_NAME)
    based_on = fields.Integer(
        required=False,
        min_value=1,
        help_text="The version that you edited. After a later one, the answer is 409.",
    )
    active_version = _active_version_field()


class NewRuleSetSerializer(StrictSerializer):
    example = {"name": "Our rules", "document": {"default": {"strategy": "fill_if_empty"}}}

    model = fields.model_field()
    name = fields.Text(max_length=rules.MAX_NAME)
    active = fields.Boolean(
        default=False, help_text="True switches the model's other rule sets off."
    )
    document = fields.Object(
        required=False, help_text="A rule document. Otherwise the rules in force."
    )
    note = fields.Text(required=False, allow_blank=True, max_length=rules.MAX_NAME)
    active_version = _active_version_field()


class OverruledSerializer(Serializer):
    kind = fields.Choice(["refusal", "privilege", "group", "own"], source="built_in.kind")
    name = fields.Text(source="built_in.name")
    field_names = fields.TextList(source="built_in.fields")
    rules = serializers.ListField(child=fields.Integer(), help_text="The document's rules, from 1.")
    risk = fields.Text(allow_blank=True, help_text="Empty if those rules give the same protection.")


class RuleSetSerializer(Serializer):
    id = fields.Integer()
    model = fields.ModelLabel()
    name = fields.Text()
    active = fields.Boolean(source="is_active")
    version = fields.Integer(source="latest.number")
    active_version = fields.Integer(
        allow_null=True, help_text="The id of the version in force, in any of the model's sets."
    )
    document = fields.Object(source="latest.document")
    overrules = OverruledSerializer(many=True, help_text="Built-in rules whose fields it names.")
    changed_at = fields.DateTime(source="latest.created_at")


class RuleVersionSerializer(Serializer):
    id = fields.Integer()
    version = fields.Integer(source="number")
    document = fields.Object()
    note = fields.Text(allow_blank=True)
    user = fields.Text(source="created_by.get_username", allow_null=True)
    created_at = fields.DateTime()


class MatchRulesSerializer(StrictSerializer):
    example = {"document": {"exact": [{"fields": ["email"]}]}, "on_save": "alert"}

    document = fields.Object(help_text="A match-rule document.")
    on_save = fields.Choice(MatchSetup.OnSave.values, required=False)
    on_save_confidence = fields.Choice(Confidence.values, required=False)
    version = fields.Integer(read_only=True, help_text="0 if they were never saved.")
    note = fields.Text(required=False, write_only=True, allow_blank=True, max_length=rules.MAX_NAME)
    based_on = fields.Integer(
        required=False,
        write_only=True,
        min_value=0,
        help_text="The version that you edited. After a later one, the answer is 409.",
    )


def _with_latest_version(rule_sets: list[Any]) -> list[Any]:
    own = RuleVersion.objects.filter(rule_set=OuterRef("rule_set")).order_by("-number")
    latest = RuleVersion.objects.filter(rule_set__in=rule_sets, pk=Subquery(own.values("pk")[:1]))
    by_rule_set = {version.rule_set_id: version for version in latest}
    published = [rule_set for rule_set in rule_sets if rule_set.pk in by_rule_set]
    layouts = {schema: schema.layout() for schema in {found.schema for found in published}}
    in_force = {schema: choose_rules(schema).pk for schema in layouts}
    for rule_set in published:
        rule_set.active_version = in_force[rule_set.schema]
        rule_set.latest = by_rule_set[rule_set.pk]
        rule_set.overrules = overruled_by(layouts[rule_set.schema], rule_set.latest.document)
    return published


def _find(pk: int) -> Any:
    rule_set = lookups.find(lookups.for_model(RuleSet.objects.all(), None), pk)
    if found := _with_latest_version([rule_set]):
        return found[0]
    raise errors.not_found(_("rule set"))


def _edit(rule_set: RuleSet, given: dict[str, Any], user: Any) -> None:
    if "active_version" in given:
        version = given.pop("active_version")
        its_set = RuleVersion.objects.filter(pk=version).values_list("rule_set", flat=True).first()
        given["seen"] = rules.SeenState(
            name=rule_set.name, active_set=its_set, active_version=version
        )
    rules.edit_rules(rule_set, user=user, **given)


class RuleSets(Endpoint):
    @operation("list_rule_sets", needs=_CONFIGURE, query=RuleSetFilter, returns=RuleSetSerializer)
    def get(self) -> Any:
        """List rule sets"""
        found = lookups.listed(RuleSet.objects.all(), self.params)
        return self.page(self.filtered(found, active="is_active"), _with_latest_version)

    @operation(
        "create_rule_set",
        needs=_CONFIGURE,
        body=NewRuleSetSerializer,
        returns=RuleSetSerializer,
        status=201,
        fails=(409,),
    )
    def post(self) -> Any:
        """Make a rule set"""
        schema = lookups.schema_named(self.params.pop("model", None))
        rule_set = RuleSet(content_type=schema.content_type)
        _edit(rule_set, {"document": choose_rules(schema).document} | self.params, self.user)
        return _find(rule_set.pk)


class OneRuleSet(Endpoint):
    @operation("get_rule_set", needs=_CONFIGURE, returns=RuleSetSerializer)
    def get(self, id: int) -> Any:
        """Read a rule set"""
        return _find(id)

    @operation(
        "change_rule_set",
        needs=_CONFIGURE,
        body=RuleSetChangeSerializer,
        returns=RuleSetSerializer,
        fails=(409,),
    )
    def patch(self, id: int) -> Any:
        """Change, rename or switch a rule set

        A different document becomes its next version.
        """
        found, given = _find(id), {}
        if "document" not in self.params:
            # A new name must not bring back the rules that someone has just replaced.
            given = {"document": found.latest.document, "based_on": found.latest.number}
        _edit(found, given | self.params, self.user)
        return _find(id)

    @operation("delete_rule_set", needs=_CONFIGURE, status=204, fails=(409,))
    def delete(self, id: int) -> None:
        """Delete a rule set that is switched off"""
        rules.delete_rules(_find(id), user=self.user)


class Versions(Endpoint):
    @operation("list_rule_versions", needs=_CONFIGURE, query=Paging, returns=RuleVersionSerializer)
    def get(self, id: int) -> Any:
        """List a rule set's versions, newest first"""
        return self.page(_find(id).versions.select_related("created_by"), newest_first=True)


class MatchRulesView(Endpoint):
    def _model(self, label: str) -> Any:
        if schema := schema_labelled(label):
            return schema.model
        raise errors.not_found(_("model"))

    def _current_rules(self, label: str) -> dict[str, Any]:
        model = self._model(label)
        document = match_rules.match_rules(model, user=self.user)
        latest = match_rules.match_rule_versions(model, user=self.user).first()
        options = {name: document.pop(name) for name in match_rules.ON_SAVE}
        return options | {"document": document, "version": latest.number if latest else 0}

    @operation("get_match_rules", needs=_CONFIGURE, returns=MatchRulesSerializer)
    def get(self, model: str) -> Any:
        """Read a model's match rules"""
        return self._current_rules(model)

    @operation(
        "save_match_rules",
        needs=_CONFIGURE,
        body=MatchRulesSerializer,
        returns=MatchRulesSerializer,
        fails=(409,),
    )
    def put(self, model: str) -> Any:
        """Replace a model's match rules

        Sets change at the next scan.
        """
        based_on, note = self.params.pop("based_on", None), self.params.pop("note", "")
        document = self.params.pop("document") | self.params
        match_rules.save_match_rules(
            self._model(model), document, based_on=based_on, note=note, user=self.user
        )
        return self._current_rules(model)

    @operation("reset_match_rules", needs=_CONFIGURE, status=204)
    def delete(self, model: str) -> None:
        """Go back to the match rules that are proposed from the model's fields"""
        match_rules.save_match_rules(self._model(model), None, user=self.user)


urlpatterns = [
    path("rule-sets/", RuleSets.as_view(), name="rule_sets"),
    path("rule-sets/<int:id>/", OneRuleSet.as_view(), name="rule_set"),
    path("rule-sets/<int:id>/versions/", Versions.as_view(), name="rule_versions"),
    path("match-rules/<str:model>/", MatchRulesView.as_view(), name="match_rules"),
]
