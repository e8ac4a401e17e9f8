"""Encrypted values and the survivor's secrets are never plain text in our tables."""

import json
from datetime import date

import pytest
from cryptography.fernet import Fernet
from django.urls import reverse

from crm_merge import UndoRefused, actions
from crm_merge.queries.plans import merge_details
from crm_merge.retention import upgrade
from crm_merge.storage import codec, encryption
from tests.host.patients import _database, a, b  # noqa: F401
from tests.host.tools import fresh, make
from tests.host.topics.journal import Cover, Patient
from tests.undo.tools import columns_holding, rewrite_snapshot

FIRST = {
    "iban": "DE11-first",
    "allergies": {"food": ["peanuts"]},
    "tax_number": "tax-first",
    "diagnosed": date(1987, 6, 5),
    "diagnosis": "migraine",
}
SECOND = {
    "iban": "DE22-second",
    "allergies": {"food": ["shellfish"]},
    "tax_number": "tax-second",
    "diagnosed": date(1991, 2, 3),
    "diagnosis": "insomnia",
}
TYPED = {"tax_number": {"value": "tax-typed"}, "diagnosed": {"value": date(1975, 4, 3)}}
PLAIN = (
    *("DE11-first", "DE22-second", "peanuts", "shellfish", "tax-first", "tax-second", "tax-typed"),
    *("1987-06-05", "1991-02-03", "1975-04-03", "migraine", "insomnia", "policy-one", "policy-two"),
    *("hash-of-survivor", "token-of-survivor"),
)
CHOICES = {"overrides": TYPED, "collisions": {"cover": "keep_survivor"}}


@pytest.fixture
def pair():
    a = make(Patient, name="Ann", password="hash-of-survivor", **FIRST)
    b = make(Patient, name="Ann", password="hash-of-loser", **SECOND)
    make(Cover, patient=a, policy_number="policy-one", api_token="token-of-survivor")
    make(Cover, patient=b, policy_number="policy-two", api_token="token-of-loser")
    return a, b


def leaks():
    return {name for name in columns_holding(*PLAIN) if not name.startswith("host_")}


def assert_restored(a, b):
    for record, values in ((a, FIRST), (b, SECOND)):
        assert {name: getattr(fresh(record), name) for name in values} == values
    assert (fresh(a).password, fresh(b).password) == ("hash-of-survivor", "hash-of-loser")
    cover = fresh(b).cover
    assert (cover.policy_number, cover.api_token) == ("policy-two", "token-of-loser")


def test_an_approval_a_merge_and_an_undo_store_no_plain_text(pair):
    a, b = pair
    found = actions.create_set(pair)
    plan = actions.approve(found, survivor=a, **CHOICES)
    assert leaks() == set()
    assert actions.preview_set(fresh(found)).fingerprint == plan.fingerprint

    assert actions.merge_all(Patient).merged == 1
    merge = fresh(found).merge
    assert (fresh(a).tax_number, fresh(a).diagnosed) == ("tax-typed", date(1975, 4, 3))
    assert leaks() == set()
    details = merge_details(merge)
    assert details.before[b.pk]["iban"] == "DE22-second"
    assert set(details.dropped["tax_number"]) == {"tax-first", "tax-second"}
    assert details.choices["overrides"] == TYPED
    assert actions.merge(pair, **CHOICES) == merge

    actions.undo(merge)
    assert_restored(a, b)


def test_the_survivors_secret_custom_field_is_not_copied_and_outlives_the_undo():
    extras = [{"api_token": "token-of-survivor"}, {"api_token": "token-of-loser", "ward": "East"}]
    pair = [make(Patient, extra=extra) for extra in extras]
    merge = actions.merge(pair, survivor=pair[0])
    assert fresh(pair[0]).extra == extras[0] | {"ward": "East"}
    assert leaks() == set()
    assert actions.preview_undo(merge).kept_edits == []
    actions.undo(merge)
    assert [fresh(record).extra for record in pair] == extras


def test_a_fingerprint_follows_an_encrypted_value_but_cannot_be_guessed(pair, settings):
    a, _b = pair
    fingerprints = [actions.preview(pair).fingerprint]
    Patient.objects.filter(pk=a.pk).update(tax_number="another")
    fingerprints.append(actions.preview(pair).fingerprint)
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "another key"
    fingerprints.append(actions.preview(pair).fingerprint)
    assert len(set(fingerprints)) == 3


@pytest.mark.parametrize(
    ("name", "by"),
    [*((n, "field") for n in ("iban", "allergies", "tax_number")), ("diagnosis", "secret_key")],
)
def test_a_field_encrypts_its_own_values_if_it_can(name, by):
    field = Patient._meta.get_field(name)
    stored = json.loads(codec.dumps(encryption.encrypt(field, FIRST[name])))
    assert stored["$encrypted"][0] == by
    assert encryption.decrypt(field, stored) == FIRST[name]


def test_an_undo_is_refused_once_a_fields_key_is_gone(pair, monkeypatch, admin_client):
    merge = actions.merge(pair, survivor=pair[0], **CHOICES)
    monkeypatch.setattr(Patient._meta.get_field("iban"), "f", Fernet(Fernet.generate_key()))
    with pytest.raises(UndoRefused, match="iban") as refusal:
        actions.undo(merge)
    assert refusal.value.code == "unreadable"
    assert admin_client.get(reverse("crm_merge:merge", args=[merge.pk])).status_code == 200


def test_an_earlier_secret_key_still_opens_a_snapshot(pair, settings):
    merge = actions.merge(pair, survivor=pair[0], **CHOICES)
    earlier, settings.SECRET_KEY = settings.SECRET_KEY, "another key"
    assert [problem.field for problem in actions.preview_undo(merge).problems] == ["diagnosis"]
    settings.SECRET_KEY_FALLBACKS = [earlier]
    actions.undo(merge)
    assert_restored(*pair)


class TestWhatTheFirstReleaseStored:
    @pytest.fixture
    def in_plain_text(self, monkeypatch):
        """Runs an action while no field counts as encrypted or secret."""

        def block(action):
            with monkeypatch.context() as patch:
                for name in ("encrypted_names", "secret_names"):
                    patch.setattr(encryption, name, lambda table: set())
                return action()

        return block

    @pytest.fixture
    def merge(self, pair, in_plain_text):
        merge = in_plain_text(lambda: actions.merge(pair, survivor=pair[0], **CHOICES))

        def first_format(text):
            stored = json.loads(text) | {"format": 1}
            stored["why"]["dropped"]["password"] = ["hash-of-loser"]
            stored["why"]["reasons"].append([["password"], "kept", [], "The survivor's."])
            stored["why"]["choices"]["overrides"]["password"] = {"value": "hash-of-survivor"}
            return codec.dumps(stored)

        rewrite_snapshot(merge, first_format)
        assert leaks() == {"crm_merge_merge.snapshot"}
        return merge

    def test_a_snapshot_opens_and_its_explanation_names_no_secret(self, pair, merge):
        details = merge_details(merge)
        assert "password" not in repr((details.dropped, details.reasons, details.choices))
        actions.undo(merge)
        assert_restored(*pair)

    def test_migrate_takes_the_plain_text_out_of_a_snapshot(self, pair, merge):
        upgrade.upgrade_stored_data()
        assert leaks() == set()
        assert merge_details(fresh(merge)).choices["overrides"] == TYPED
        actions.undo(merge)
        assert_restored(*pair)

    def test_migrate_takes_it_out_of_an_approval_which_stays_valid(self, pair, in_plain_text):
        found = actions.create_set(pair)
        in_plain_text(lambda: actions.approve(found, survivor=pair[0], **CHOICES))
        assert leaks() == {"crm_merge_duplicateset.outline", "crm_merge_duplicateset.choices"}
        upgrade.upgrade_stored_data()
        assert leaks() == set()
        assert actions.merge_all(Patient).merged == 1
        assert fresh(pair[0]).tax_number == "tax-typed"
