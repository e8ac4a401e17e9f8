"""An approval ends when its set's members change, and a run's undo is a bulk action."""

import pytest
from django.core.exceptions import PermissionDenied

from crm_merge import actions
from crm_merge.actions import edit_sets, history
from crm_merge.runs import worker
from tests.host.patients import _database, a, b  # noqa: F401
from tests.host.tools import fresh, make, make_user
from tests.host.topics.journal import Patient
from tests.runs.tools import store


@pytest.mark.parametrize(
    "take",
    [
        lambda member, other: actions.create_set([member, other]),
        lambda member, other: store(Patient, [[member, other]]),
        lambda member, other: edit_sets.add_record(
            actions.create_set([other, make(Patient)]), member
        ),
        lambda member, other: actions.merge([member, other], survivor=other),
        lambda member, other: actions.erase(Patient, member.pk),
        lambda member, other: member.delete(),
    ],
    ids=["create_set", "import", "add_record", "merge", "erase", "delete"],
)
def test_a_set_that_loses_a_member_loses_its_approval(a, b, take):
    member = make(Patient, name="Ann")
    found = actions.create_set([a, b, member])
    actions.approve(found, overrides={"name": {"from": member}}, user=make_user("kim", "merge"))
    take(member, make(Patient, name="Ann"))
    found = fresh(found)
    assert (found.state, found.decided_by) == ("open", None)
    assert found.choices == found.fingerprint == found.outline == ""


def test_a_queued_set_that_loses_a_member_is_not_merged(a, b):
    member = make(Patient, name="Ann")
    found = actions.create_set([a, b, member])
    run = actions.queue(found)
    actions.merge([member, make(Patient)], survivor=Patient.objects.last())
    worker.RunRunner.handle_message(run.pk)
    assert (fresh(found).state, run.entries.get().code) == ("held", "stale")


@pytest.mark.parametrize("undo", [actions.undo, history.start_undo])
def test_undoing_a_bulk_run_takes_both_permissions(a, b, undo):
    run = actions.merge_many(Patient, [[a.pk, b.pk]])
    for permission in ("undo", "merge_in_bulk"):
        with pytest.raises(PermissionDenied):
            undo(run, user=make_user(permission, permission))
    assert Patient.objects.count() == 1
    undo(run, user=make_user("both", "undo", "merge_in_bulk"))
    assert Patient.objects.count() == 2


def test_a_reviewer_can_undo_the_run_of_one_reviewed_set(a, b):
    reviewer = make_user("kim", "review", "merge", "undo")
    run = actions.queue(actions.create_set([a, b]), user=reviewer)
    worker.RunRunner.handle_message(run.pk)
    assert Patient.objects.count() == 1
    history.start_undo(run, user=reviewer)
    assert Patient.objects.count() == 2
