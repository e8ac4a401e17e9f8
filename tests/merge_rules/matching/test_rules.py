import json

import pytest

from merge_rules.matching import InvalidMatchRules, MatchRules, propose
from tests.merge_rules.matching.people import rules_with

EMAIL = {"field": "email", "kind": "email"}


def test_a_document_survives_json():
    rules = rules_with(
        exact=[{"fields": ["tax"], "confidence": "likely"}],
        email={"weight": 2, "must": "agree", "ignore": ["a@a.example"]},
    )

    assert MatchRules.from_dict(json.loads(json.dumps(rules.to_dict()))) == rules


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "must be an object"),
        ({"field": []}, "choose one of fields, exact, thresholds"),
        ({"fields": "email"}, "must be a list"),
        ({"fields": [{"kind": "email"}]}, "needs the name"),
        ({"fields": [{**EMAIL, "kind": "mail"}]}, "'email': the kind is 'mail'"),
        ({"fields": [{**EMAIL, "weight": -1}]}, "weight must be a number"),
        ({"fields": [{**EMAIL, "weight": float("nan")}]}, "weight must be a number"),
        ({"fields": [{**EMAIL, "must": True}]}, "agree, not_differ"),
        ({"fields": [{**EMAIL, "ignore": "x"}]}, "list of text values"),
        ({"fields": [EMAIL, EMAIL]}, "listed twice"),
        ({"fields": [{"field": f, "kind": "last_name"} for f in "ab"]}, "Only one field"),
        ({"exact": [{"fields": []}]}, "at least one field"),
        ({"exact": [{"fields": ["a"], "confidence": "sure"}]}, "possible, likely, certain"),
        ({"thresholds": {"likely": 5}}, "rising"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(document, message):
    with pytest.raises(InvalidMatchRules, match=message):
        MatchRules.from_dict(document)


def kinds(**types):
    return {rule.field: rule.kind for rule in propose(types).fields}


@pytest.mark.parametrize(
    ("field", "kind"),
    [
        ("givenName", "first_name"),
        ("surname", "last_name"),
        ("work_email", "email"),
        ("cell_phone", "mobile"),
        ("billing_address_line_1", "street"),
        ("address2", "unit"),
        ("zip", "postal_code"),
        ("vat_number", "identifier"),
        ("assistant_phone", None),
        ("ip_address", None),
        ("email_status", None),
        ("state", None),
    ],
)
def test_a_kind_is_proposed_from_the_fields_name(field, kind):
    assert kinds(**{field: "text"}).get(field) == kind


def test_a_kind_is_proposed_from_the_fields_type():
    found = kinds(login="email", dob="date", joined="date", phone="boolean")

    assert found == {"login": "email", "dob": "birthdate"}


@pytest.mark.parametrize(
    ("beside", "kind"), [("email", "full_name"), ("website", "company"), ("sku", "text")]
)
def test_the_other_fields_tell_what_a_name_names(beside, kind):
    assert kinds(name="text", **{beside: "text"})["name"] == kind
