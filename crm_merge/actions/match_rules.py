"""Reading and saving a model's match rules."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import Refused
from crm_merge.matching.setup import Setup, checked_rules, matchable_columns, proposed_rules
from crm_merge.models import Confidence, MatchSetup
from crm_merge.registry import get_schema

_ON_SAVE = {"on_save": MatchSetup.OnSave, "on_save_confidence": Confidence}


def match_rules(model: type[Model], *, user: access.User = None) -> dict[str, Any]:
    """The document in force, stored or proposed, with the settings of the check on save."""
    access.require(user, "configure")
    setup = Setup(get_schema(model))
    document = setup.stored.document or proposed_rules(setup.columns).to_dict()
    return {**document, **{name: str(getattr(setup.stored, name)) for name in _ON_SAVE}}


def save_match_rules(
    model: type[Model], document: Mapping[str, Any] | None, *, user: access.User = None
) -> None:
    """Check and store a document. None goes back to the proposed rules."""
    access.require(user, "configure")
    schema = get_schema(model)
    values: dict[str, Any] = {"document": None, "changed_at": timezone.now(), "changed_by": user}
    if isinstance(document, Mapping):
        values |= {name: _choice(name, document[name]) for name in _ON_SAVE if name in document}
        document = {key: value for key, value in document.items() if key not in _ON_SAVE}
    if document is not None:
        values["document"] = checked_rules(schema, document, matchable_columns(schema)).to_dict()
    MatchSetup.objects.update_or_create(content_type=schema.content_type, defaults=values)


def _choice(name: str, value: object) -> object:
    if value not in _ON_SAVE[name].values:
        sentence = _("The match rules: %(name)r is %(value)r; choose one of %(choices)s.")
        names = {"name": name, "value": value, "choices": ", ".join(_ON_SAVE[name].values)}
        raise Refused(sentence % names, code="invalid_match_rules")
    return value
