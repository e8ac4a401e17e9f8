"""The routes that list the registered models, check for duplicates and resolve old ids."""

from collections.abc import Mapping
from typing import Any

from django.urls import path
from django.utils.translation import gettext as _

from crm_merge import access, actions, record_names
from crm_merge.access import SEE_RUNS
from crm_merge.actions.duplicate_check import Match
from crm_merge.api import errors, fields, lookups, values
from crm_merge.api.endpoint import Endpoint, operation
from crm_merge.api.fields import Serializer, StrictSerializer
from crm_merge.models import Confidence, CrossMatch
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import is_generated


class ColumnSerializer(Serializer):
    name = fields.Text()
    label = fields.Text()  # type: ignore[assignment]
    type = fields.Text(
        source="kind", help_text="Such as `text`, `decimal`, `date`, `list` or `link`."
    )
    origin = fields.Choice(["field", "custom", "computed", "count"])
    read_only = fields.Boolean(help_text="A merge cannot choose its value.")  # type: ignore[assignment]


class ModelSerializer(Serializer):
    model = fields.Text()
    name = fields.Text()
    fields = ColumnSerializer(many=True)  # type: ignore[assignment]


class ModelsSerializer(Serializer):
    results = ModelSerializer(many=True)


class CheckSerializer(StrictSerializer):
    example = {"values": {"email": "ada@okafor.example"}}

    model = fields.model_field()
    record = fields.Key(
        required=False, help_text="A stored record. Otherwise a new one is checked."
    )
    values = fields.Object(required=False, help_text="By field, on top of that record's own.")
    confidence = fields.Choice(
        Confidence.values, default="possible", help_text="The least to report."
    )


class ReasonSerializer(Serializer):
    label = fields.Text()  # type: ignore[assignment]
    description = fields.Text()
    points = fields.Float()
    agrees = fields.Boolean()


class ComparisonSerializer(Serializer):
    score = fields.Float()
    reasons = ReasonSerializer(many=True)
    notes = fields.TextList()


class MatchSerializer(ComparisonSerializer):
    model = fields.Text(help_text="The checked model, or one that it is matched against.")
    action = fields.Choice(["merge", *CrossMatch.Action.values])
    id = fields.Text()
    name = fields.Text(allow_blank=True)
    confidence = fields.Choice(Confidence.values)
    reason = fields.Text(allow_blank=True, help_text="What agreed, and what keeps it from certain.")


class MatchesSerializer(Serializer):
    results = MatchSerializer(many=True)
    links = MatchSerializer(many=True, help_text="What it could be linked to, such as an account.")


class ResolveQuery(StrictSerializer):
    model = fields.model_field()
    id = fields.key_filter("Any id that a record has had.", required=True)


class ResolvedSerializer(Serializer):
    model = fields.Text(help_text="After a conversion, it is not the model that was asked for.")
    id = fields.Text(help_text="The current record.")
    merged = fields.Boolean(
        help_text="Whether the id that was asked for has been merged or converted."
    )


def _set_values(schema: Schema, record: Any, given: Mapping[str, Any]) -> None:
    layout, typed = schema.layout(), {}
    for name, value in given.items():
        column = layout.columns.get(name)
        try:
            derived = column and column.field and is_generated(column.field)
            if column is None or derived or not column.is_stored:
                raise ValueError(_("There is no such field, or it cannot be set."))
            parsed = values.typed(column, value)
        except ValueError as error:
            raise errors.bad_request(f"values.{name:.100}", str(error)) from None
        typed[name] = column.blank() if parsed is None else parsed
    for attribute, value in layout.changes(vars(record), typed).items():
        setattr(record, attribute, value)


def _described(matches: list[Match]) -> list[dict[str, Any]]:
    names: dict[tuple[str, str], str] = {}
    for label in {match.model for match in matches}:
        own = [match for match in matches if match.model == label]
        found = record_names.names_of(match.record for match in own)
        names |= {(label, match.key): name for match, name in zip(own, found, strict=True)}
    copied = ("action", "score", "confidence", "reason", "reasons", "notes")
    return [
        {"model": match.model.lower(), "id": match.key, "name": names[match.model, match.key]}
        | {name: getattr(match, name) for name in copied}
        for match in matches
    ]


class Models(Endpoint):
    @operation("list_models", needs=(), returns=ModelsSerializer)
    def get(self) -> Any:
        """List the registered models and their fields

        Needs `review`, `merge`, `undo`, `merge_in_bulk` or `configure`, or Django's permission to
        view or change the model.
        """
        return {
            "results": [
                {
                    "model": schema.label.lower(),
                    "name": schema.model._meta.verbose_name,
                    "fields": list(schema.layout().columns.values()),
                }
                for schema in lookups.readable(self.user, *SEE_RUNS, "configure")
            ]
        }


class Check(Endpoint):
    @operation("check", needs=(), body=CheckSerializer, returns=MatchesSerializer, fails=(404,))
    def post(self) -> Any:
        """Find the duplicates of a record, stored or not

        Nothing is changed. Needs `review`, or Django's permission to view or change the model.
        """
        params, readable = self.params, lookups.readable(self.user, "review")
        schema = lookups.schema_named(params.get("model"), readable)
        if "record" not in params and not params.get("values"):
            raise errors.bad_request("values", _("Give values, a record, or both."), "required")
        record = (
            self._load_record(schema, params["record"]) if "record" in params else schema.model()
        )
        _set_values(schema, record, params.get("values", {}))
        options = {"confidence": params["confidence"], "user": self.user}
        return {
            "results": _described(actions.find_duplicates(record, **options)),
            "links": _described(actions.find_links(record, **options)),
        }

    def _load_record(self, schema: Schema, key: str) -> Any:
        (unloaded,) = lookups.records(schema, [key], self.user)
        current = actions.resolve(schema.model, unloaded.pk, user=self.user)
        if found := access.visible_records(schema, self.user).filter(pk=current).first():
            return found
        raise lookups.missing(key)


class Resolve(Endpoint):
    @operation("resolve", needs=(), query=ResolveQuery, returns=ResolvedSerializer, fails=(404,))
    def get(self) -> Any:
        """Follow an old id to the record that it became

        Needs `review`, `merge`, `undo` or `merge_in_bulk`, or Django's permission to view or change
        the model.
        """
        readable = lookups.readable(self.user, *SEE_RUNS)
        schema = lookups.schema_named(self.params.get("model"), readable)
        pk = lookups.pk_of(schema, self.params["id"])
        record = pk is not None and actions.resolve_record(schema.model, pk, user=self.user)
        if not record or (current := get_schema(type(record))) not in readable:
            raise lookups.missing(self.params["id"])
        return {
            "model": current.label.lower(),
            "id": current.table.key(record.pk),
            "merged": (current, record.pk) != (schema, pk),
        }


urlpatterns = [
    path("models/", Models.as_view(), name="models"),
    path("check/", Check.as_view(), name="check"),
    path("resolve/", Resolve.as_view(), name="resolve"),
]
