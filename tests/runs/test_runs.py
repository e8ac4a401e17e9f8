import logging

import pytest
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.test.utils import CaptureQueriesContext

from crm_merge import actions, signals
from crm_merge.actions import runs
from crm_merge.errors import Refused
from crm_merge.models import DuplicateSet, Merge, Run
from crm_merge.registry import get_schema
from crm_merge.runs import set_batches
from crm_merge.sweep import periodic
from tests.host.models import Account, Customer
from tests.host.tools import dump, make_user, receiving, rule
from tests.runs.tools import account_set, failing, make_sets, members, states, tally

pytestmark = pytest.mark.usefixtures("broker")


def start(user=None, model=Customer, **options):
    return runs.start_run(get_schema(model), user=user, **options)


def differing(duplicate_set):
    """The older record has score 1, and the other score 5."""
    for person, score in zip(members(duplicate_set), (1, 5), strict=True):
        Customer.objects.filter(pk=person.pk).update(score=score)
    return duplicate_set


def test_a_run_takes_the_certain_and_the_approved_sets():
    certain, (likely, approved) = make_sets(1), make_sets(2, confidence="likely")
    actions.approve(approved)

    run = actions.merge_all(Customer)

    assert tally(run) == ("done", 2, 0, 0)
    assert states([*certain, likely, approved]) == ["merged", "open", "merged"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"confidence": ""}, ["open", "merged", "open"]),
        ({"takes_approved": False}, ["merged", "open", "merged"]),
        ({"max_sets": 1}, ["merged", "open", "open"]),
        ({"max_set_size": 2}, ["merged", "merged", "open"]),
    ],
)
def test_a_run_takes_only_what_its_options_allow(broker, options, expected):
    found = make_sets(2) + make_sets(1, size=3)
    actions.approve(found[1])

    start(**options)
    broker.deliver_all()

    assert states(found) == expected


def test_held_sets_do_not_use_up_the_cap(broker):
    stale, fresh = make_sets(2)
    actions.queue(stale)
    members(stale).update(title="Changed")
    broker.deliver_all()

    start(max_sets=1)
    broker.deliver_all()

    assert states([stale, fresh]) == ["held", "merged"]


def test_a_set_whose_plan_changed_after_approval_is_held(broker):
    (found,) = make_sets(1)
    run = actions.queue(found)
    members(found).update(title="Changed")

    broker.deliver_all()

    assert tally(run) == ("done", 0, 1, 0)
    assert run.entries.get().code == "stale"
    assert members(found).count() == 2


def test_a_runs_own_rules_never_apply_to_an_approved_set():
    approved, other = map(differing, make_sets(2))
    actions.approve(approved)

    actions.merge_all(Customer, rules=rule("score", "sum"))

    assert [members(found).get().score for found in (approved, other)] == [1, 6]


def test_a_run_of_approved_sets_holds_one_that_has_lost_its_approval(broker):
    run = actions.queue(make_sets(1)[0])
    DuplicateSet.objects.update(fingerprint="")

    broker.deliver_all()

    assert tally(run) == ("done", 0, 1, 0)


@pytest.mark.parametrize("background", [False, True])
def test_a_dry_run_reports_and_changes_nothing(broker, background):
    found = make_sets(4)
    actions.approve(found[0])
    members(found[0]).update(title="Changed")
    before = dump(), list(DuplicateSet.objects.order_by("pk").values())

    run = actions.merge_all(Customer, dry_run=True, background=background)
    broker.messages *= 2
    broker.deliver_all()

    assert tally(run) == ("done", 3, 1, 0)
    assert [entry.outcome for entry in run.entries.all()] == ["held"] + ["would_merge"] * 3
    assert (dump(), list(DuplicateSet.objects.order_by("pk").values())) == before


def test_a_paused_run_keeps_its_sets_until_it_is_resumed(broker):
    found = make_sets(4)
    run = actions.merge_all(Customer, background=True)
    broker.deliver_one()

    actions.pause_run(run)
    periodic.sweep()
    actions.merge_all(Customer)
    broker.deliver_all()
    assert states(found) == ["merged", "merged", "queued", "queued"]

    actions.resume_run(run)
    broker.deliver_all()
    assert tally(run) == ("done", 4, 0, 0)


def test_cancelling_keeps_the_merges_and_reopens_the_rest(broker):
    found = make_sets(4)
    run = actions.merge_all(Customer, background=True)
    broker.deliver_one()

    actions.cancel_run(run)
    broker.deliver_all()

    assert tally(run) == ("cancelled", 2, 0, 0)
    assert states(found) == ["merged", "merged", "open", "open"]
    with pytest.raises(Refused, match="already ended"):
        actions.resume_run(run)


def test_a_reviewer_who_cancels_takes_back_their_approval():
    ana, ben = make_user("ana", "merge"), make_user("ben", "merge")
    (found,) = make_sets(1, confidence="possible")
    run = actions.queue(found, user=ana)

    with pytest.raises(PermissionDenied):
        actions.cancel_run(run, user=ben)
    actions.cancel_run(run, user=ana)

    assert actions.merge_all(Customer).total == 0


def test_a_run_in_this_process_notices_that_it_was_cancelled():
    groups = [found.member_pks() for found in make_sets(6)]

    run = actions.merge_many(
        Customer, groups, progress=lambda *_: actions.cancel_run(Run.objects.get())
    )

    assert tally(run) == ("cancelled", 2, 0, 0)
    assert run.finished_at


def test_ctrl_c_cancels_a_run_in_this_process():
    found = make_sets(2) + make_sets(1, name="Poison")

    with failing(error=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        actions.merge_all(Customer)

    assert Run.objects.get().state == "cancelled"
    assert states(found) == ["merged", "merged", "open"]


@pytest.mark.parametrize("background", [False, True])
def test_a_run_stops_itself_when_too_many_sets_fail(broker, settings, background):
    settings.CRM_MERGE = {"MAX_FAILURES": 3}
    found = make_sets(5, name="Poison")

    with failing():
        run = actions.merge_all(Customer, background=background)
        broker.deliver_all()

    assert tally(run) == ("stopped", 0, 0, 3)
    assert states(found) == ["held"] * 3 + ["open"] * 2


def test_a_retry_takes_what_failed_or_was_not_reached_and_nothing_else(broker, settings):
    settings.CRM_MERGE = {"MAX_FAILURES": 1}
    found = make_sets(1, name="Poison") + make_sets(1)
    with failing():
        run = actions.merge_all(Customer)
    newer = make_sets(1)

    retry = actions.retry_run(run)
    assert actions.retry_run(run) == retry
    broker.deliver_all()

    assert tally(retry) == ("done", 2, 0, 0)
    assert states(found + newer) == ["merged", "merged", "open"]


def test_a_failed_set_is_not_tried_again_unasked():
    make_sets(1, name="Poison")
    with failing():
        actions.merge_all(Customer)

    periodic.sweep()

    assert actions.merge_all(Customer).total == 0


def test_an_error_outside_any_set_stops_the_run_and_frees_its_sets(broker, monkeypatch):
    found = make_sets(3)
    run = actions.merge_all(Customer, background=True)
    monkeypatch.setattr(set_batches, "Planner", None)

    broker.deliver_all()

    run.refresh_from_db()
    assert (run.state, states(found)) == ("stopped", ["open"] * 3)
    assert "TypeError" in run.problem


def test_a_reviewed_set_goes_ahead_of_a_big_run(broker):
    found = make_sets(8)
    big = actions.merge_all(Customer, background=True)

    own = actions.queue(found[-1])
    broker.deliver_one()

    assert tally(own) == ("done", 1, 0, 0)
    assert tally(big) == ("running", 2, 0, 0)


def test_a_run_in_this_process_takes_over_sets_that_wait_for_a_worker():
    waiting = actions.queue(make_sets(1)[0])

    run = actions.merge_all(Customer)

    assert (tally(run), tally(waiting)) == (("done", 1, 0, 0), ("done", 0, 0, 0))


def test_a_run_merges_only_what_its_user_may_see(broker):
    found = [account_set("north"), account_set("south")]

    run = start(make_user("ana", "merge_in_bulk", tenants=["north"]), Account)
    broker.deliver_all()

    assert states(found) == ["merged", "open"]
    assert Run.objects.get(pk=run.pk).total == 1


@pytest.mark.parametrize("loss", ["delete", "permission"])
def test_a_run_stops_when_its_user_may_no_longer_merge(broker, loss):
    found = [account_set("north"), account_set("south")]
    ana = make_user("ana", "merge_in_bulk", tenants=["north"])
    run = start(ana, Account)

    ana.delete() if loss == "delete" else ana.user_permissions.clear()
    broker.deliver_all()

    assert (tally(run)[0], states(found)) == ("stopped", ["open", "open"])


def test_slow_batches_get_smaller(settings, monkeypatch):
    settings.CRM_MERGE = {"BATCH_SIZE": 20}
    monkeypatch.setattr(set_batches, "_LONGEST_BATCH_SECONDS", 0)
    make_sets(40)
    steps = []

    actions.merge_all(Customer, progress=lambda done, total: steps.append(done))

    assert steps == [0, 20, 30, 40]


def test_queries_do_not_grow_with_the_sets_of_a_batch(settings):
    settings.CRM_MERGE = {}

    def queries(count):
        make_sets(count)
        with CaptureQueriesContext(connection) as captured:
            actions.merge_all(Customer)
        return len(captured)

    queries(1)
    assert queries(30) == queries(3)


def test_a_set_dismissed_while_it_waits_is_left_alone(broker):
    found = make_sets(2)
    run = actions.merge_all(Customer, background=True)

    actions.dismiss(found[0])
    broker.deliver_all()

    assert (tally(run), states(found)) == (("done", 1, 0, 0), ["dismissed", "merged"])


def test_the_summary_and_the_log_hold_no_contact_data(
    broker, mailoutbox, caplog, django_capture_on_commit_callbacks
):
    caplog.set_level(logging.DEBUG)
    make_sets(1), make_sets(1, name="Zebedee")
    start(name="Nightly", notify=["ops@example.com"])

    with failing("Zebedee"), django_capture_on_commit_callbacks(execute=True):
        broker.deliver_all()
        periodic.sweep()

    (email,) = mailoutbox
    assert (email.to, email.subject) == (["ops@example.com"], "Nightly: 1 merged, 0 held, 1 failed")
    assert "A merge failed: ValueError" in caplog.text
    assert "Zebedee" not in email.body + caplog.text


def test_a_merge_names_the_reviewer_and_not_the_worker(broker):
    ana, seen = make_user("ana", "merge"), []
    actions.queue(make_sets(1)[0], user=ana)

    with receiving(signals.post_merge, lambda user, **_: seen.append(user), Customer):
        broker.deliver_all()

    assert seen == [Merge.objects.get().user] == [ana]


@pytest.mark.postgres
def test_a_long_run_analyses_a_table_that_has_outgrown_its_statistics(transactional_db):
    with connection.cursor() as cursor:  # Earlier tests leave dead rows, and statistics of those.
        cursor.execute("TRUNCATE host_customer CASCADE")
    Customer.objects.bulk_create(Customer(name="Bystander") for _ in range(5000))
    make_sets(3)

    actions.merge_all(Customer)

    with connection.cursor() as cursor:
        cursor.execute("SELECT reltuples FROM pg_class WHERE relname = 'host_customer'")
        assert cursor.fetchone()[0] >= 5000
