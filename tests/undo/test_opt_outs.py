"""A refusal made after a merge stays on the survivor, and goes to all that an undo restores."""

from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crm_merge import actions
from tests.host.patients import _database, a, b  # noqa: F401
from tests.host.tools import fresh, make, rule
from tests.host.topics.journal import Cover, Patient, Reader

#: For each field: values that allow contact or say nothing, and the value that refuses it.
FIELDS = {
    "do_not_email": ([False], True),
    "accepts_marketing": ([True], False),
    "unsubscribed_at": ([None], datetime(2026, 3, 1, tzinfo=UTC)),
    "email_status": (["", "subscribed"], "unsubscribed"),
    "do_not_call": ([False], True),
    "no_post": ([None, False], True),
    "newsletter_opt_in": ([None, "Yes"], "No"),
}
CUSTOM = ("no_post", "newsletter_opt_in")


def put(record, values):
    record = fresh(record)
    for name, value in values.items():
        (record.extra if name in CUSTOM else vars(record))[name] = value
    record.save()
    return record


def refusals(record):
    record = fresh(record)
    return {n for n, (_, no) in FIELDS.items() if (vars(record) | record.extra).get(n) == no}


consents = st.fixed_dictionaries({n: st.sampled_from([*ok, no]) for n, (ok, no) in FIELDS.items()})
documents = st.sampled_from(
    [{}, {"default": {"strategy": "always_replace"}}, rule("title", "do_not_merge")]
)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(
    st.lists(consents, min_size=2, max_size=3), st.sets(st.sampled_from(list(FIELDS))), documents
)
def test_no_refusal_is_lost_by_an_undo(members, later, document):
    records = [put(make(Patient, name="Ann"), values) for values in members]
    before = [refusals(record) for record in records]
    merge = actions.merge(records, survivor=records[0], rules=document)
    new = later - refusals(records[0])
    put(records[0], {name: FIELDS[name][1] for name in new})

    assert set(actions.preview_undo(merge).opt_outs) == new - {"do_not_call"}
    actions.undo(merge)

    assert [refusals(record) for record in records] == [own | new for own in before]


def test_a_later_consent_is_not_passed_on_even_under_any_true():
    a, b = (make(Patient, name="Ann", accepts_marketing=False) for _ in range(2))
    merge = actions.merge([a, b], survivor=a, rules=rule("accepts_marketing", "any_true"))
    put(a, {"accepts_marketing": True, "newsletter_opt_in": "Yes"})
    actions.undo(merge)
    assert (fresh(b).accepts_marketing, fresh(b).extra) == (False, {})


def test_a_refusal_goes_back_through_a_chain_of_merges(a):
    b, c = (make(Patient, name="Ann") for _ in range(2))
    merges = [actions.merge([a, b], survivor=a), actions.merge([a, c], survivor=c)]
    put(c, {"no_post": True})
    for merge in reversed(merges):
        actions.undo(merge)
    assert [refusals(record) for record in (a, b, c)] == [{"no_post"}] * 3


def test_a_refusal_made_in_a_flagged_losers_own_row_stays():
    a, b = make(Reader), make(Reader)
    merge = actions.merge([a, b], survivor=a)
    Reader.objects.filter(pk=b.pk).update(unsubscribed=True)
    actions.undo(merge)
    assert (fresh(b).unsubscribed, fresh(b).deleted) == (True, False)


@pytest.mark.parametrize("kept", [0, 1], ids=["survivors", "losers"])
def test_a_related_row_that_comes_back_gets_its_rivals_refusal(a, b, kept):
    for record in (a, b):
        make(Cover, patient=record, policy_number=record.name)
    merge = actions.merge([a, b], survivor=a, collisions={"cover": {"keep": [(a, b)[kept].pk]}})
    Cover.objects.update(sms_opt_in=False)
    assert "opt-out" in actions.undo(merge).notes[0]
    found = {cover.policy_number: cover.sms_opt_in for cover in Cover.objects.all()}
    assert found == {a.name: False, b.name: False}
