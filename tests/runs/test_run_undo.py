import pytest

from crm_merge import actions
from crm_merge.actions import history
from crm_merge.errors import Refused
from crm_merge.models import Merge, RunUndo
from crm_merge.sweep import periodic
from tests.host.models import Customer
from tests.host.tools import dump, make_user
from tests.runs.tools import ago, make_sets, tally


def standing():
    return Merge.objects.filter(undone_at=None).count()


def test_a_small_run_is_undone_without_a_worker(broker):
    make_sets(2)
    before = dump()

    undo = history.start_undo(actions.merge_all(Customer))

    assert undo.finished_at
    assert dump() == before


def test_a_large_run_is_undone_once_however_often_it_is_asked(broker):
    make_sets(5)
    before = dump()
    run = actions.merge_all(Customer)

    assert history.start_undo(run) == history.start_undo(run)
    broker.messages *= 2
    broker.deliver_one()
    assert standing() == 3
    broker.deliver_all()

    assert dump() == before
    with pytest.raises(Refused, match="no merge left"):
        history.start_undo(run)


def test_an_undo_lists_what_stands_and_goes_on(broker):
    make_sets(5)
    run = actions.merge_all(Customer)
    expired = Merge.objects.order_by("pk")[3]
    Merge.objects.filter(pk=expired.pk).update(snapshot="")

    undo = history.start_undo(run)
    broker.deliver_all()

    assert standing() == 1
    assert undo.entries.get().merge == expired
    assert undo.entries.get().message


def test_undoing_a_run_stops_it_first(broker):
    make_sets(6)
    before = dump()
    run = actions.merge_all(Customer, background=True)
    broker.deliver_one()

    history.start_undo(run)
    broker.deliver_all()

    assert (tally(run)[0], dump()) == ("cancelled", before)


def test_the_sweep_resumes_an_undo_whose_worker_died(broker):
    make_sets(5)
    history.start_undo(actions.merge_all(Customer))
    broker.messages.clear()
    RunUndo.objects.update(lease="dead", lease_until=ago(seconds=1))

    periodic.sweep()
    broker.deliver_all()

    assert standing() == 0


def test_an_undo_stops_when_its_user_has_gone(broker):
    make_sets(5)
    ana = make_user("ana", "undo", "merge_in_bulk")
    history.start_undo(actions.merge_all(Customer), user=ana)

    ana.delete()
    broker.deliver_all()

    assert standing() == 5
    assert "no longer has permission" in RunUndo.objects.get().problem


def test_an_error_outside_any_merge_ends_the_undo_and_says_so(broker, monkeypatch):
    make_sets(5)
    history.start_undo(actions.merge_all(Customer))
    monkeypatch.setattr("crm_merge.undo.execute.undo_merges", lambda *_: 1 / 0)

    broker.deliver_all()

    assert "ZeroDivisionError" in RunUndo.objects.get(finished_at__isnull=False).problem
