import threading

import pytest
from django.db import connection

from crm_merge import MergeRefused, actions
from crm_merge.models import Merge
from tests.host.models import Customer, Login, Note
from tests.runs.tools import make_sets, members, states, tally


def test_a_set_queued_twice_is_one_merge(broker):
    (found,) = make_sets(1)
    fingerprint = actions.preview_set(found).fingerprint

    first = actions.queue(found, fingerprint=fingerprint)
    second = actions.queue(found, fingerprint=fingerprint)
    broker.deliver_all()
    late = actions.queue(found, fingerprint=fingerprint)

    assert first == second == late
    assert tally(first) == ("done", 1, 0, 0)
    assert Merge.objects.count() == 1


def test_a_job_delivered_twice_is_one_merge(broker):
    run = actions.queue(make_sets(1)[0])

    broker.messages *= 2
    broker.deliver_all()

    assert tally(run) == ("done", 1, 0, 0)
    assert Merge.objects.count() == 1


def test_a_record_cannot_be_queued_into_two_others(broker):
    (found,) = make_sets(1)
    actions.queue(found)

    with pytest.raises(MergeRefused, match="already in a set that is about to be merged"):
        actions.create_set([members(found)[1], Customer.objects.create(name="Cy")])


def test_a_queued_job_whose_record_went_elsewhere_changes_nothing_and_says_why(broker):
    (found,) = make_sets(1)
    a, b = members(found)
    c = Customer.objects.create(name="Cy")
    run = actions.queue(found, survivor=a)

    actions.merge([c, b], survivor=c)
    broker.deliver_all()

    assert set(Customer.objects.all()) == {a, c}
    assert tally(run) == ("done", 0, 1, 0)
    assert run.entries.get().message


def test_of_two_jobs_that_take_one_record_at_once_the_second_says_why(transactional_db):
    a, b, c = (Customer.objects.create(name=name) for name in "ABC")
    together, runs = threading.Barrier(2), []

    def job(other):
        together.wait()
        runs.append(actions.merge_many(Customer, [[b.pk, other.pk]], rules=newest))
        connection.close()

    Customer.objects.filter(pk=b.pk).update(score=1)
    Customer.objects.exclude(pk=b.pk).update(score=2)
    newest = {"survivor": [{"by": "highest", "field": "score"}]}
    threads = [threading.Thread(target=job, args=[other]) for other in (a, c)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    lost, won = sorted(runs, key=lambda run: run.merged)
    assert (tally(won), tally(lost)) == (("done", 1, 0, 0), ("done", 0, 1, 0))
    assert "has already been merged into" in lost.entries.get().message
    assert set(Customer.objects.all()) == {a, c}


def test_one_bad_set_does_not_stop_a_batch(broker, settings):
    settings.CRM_MERGE = {}
    found = make_sets(3)
    for person in members(found[1]):
        person.login = Login.objects.create()
        person.save()
    before = list(members(found[1]).values())

    run = actions.merge_all(Customer, background=True)
    broker.deliver_all()

    assert tally(run) == ("done", 2, 1, 0)
    assert states(found) == ["merged", "held", "merged"]
    assert "each have their own" in run.entries.get(duplicate_set=found[1]).message
    assert list(members(found[1]).values()) == before
    assert Note.objects.count() == 6
