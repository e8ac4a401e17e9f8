import pytest

from crm_merge import actions
from crm_merge.actions import history
from crm_merge.errors import Refused
from crm_merge.models import Merge, RunUndo
from crm_merge.sweep import periodic
from crm_merge.undo import execute
from tests.host.models import Customer
from tests.host.tools import dump, make_user
from tests.runs.tools import ago, failing, make_sets, tally
from tests.views.tools import Page, url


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


def test_an_undo_in_this_process_stores_its_refusals_and_notes_for_the_page(
    broker, client, monkeypatch
):
    def with_a_note(*arguments, undo_merges=execute.undo_merges):
        (result := undo_merges(*arguments)).notes.append("Owner comes back empty.")
        return result

    make_sets(3)
    run = actions.merge_all(Customer)
    expired = Merge.objects.earliest("pk")
    Merge.objects.filter(pk=expired.pk).update(snapshot="")
    monkeypatch.setattr(execute, "undo_merges", with_a_note)
    client.force_login(make_user("ana", "undo"))

    result = actions.undo(run)

    page = Page.get(client, url("run", run)).text
    assert (len(result.undone), result.notes) == (2, ["Owner comes back empty."])
    assert "except for 1 merge" in page
    assert str(result.refused[expired.pk]) in page
    assert "Owner comes back empty." in page


def test_an_undo_in_this_process_takes_over_from_a_worker(broker):
    make_sets(5)
    run = actions.merge_all(Customer)
    history.start_undo(run)
    RunUndo.objects.update(lease="a worker's", lease_until=ago(minutes=-1))

    assert (len(actions.undo(run).undone), standing()) == (5, 0)


def test_a_held_set_that_a_reviewer_merged_is_listed_as_merged_under_its_name(broker, client):
    (found,) = make_sets(1, name="Poison")
    with failing():
        run = actions.merge_all(Customer)
    merge = actions.merge_set(found, survivor=max(found.member_pks()))
    client.force_login(make_user("ana", "review"))

    (row,) = Page.get(client, url("run", run)).soup.select("table.list tbody tr")

    assert row.select_one(".badge").text == "Merged later"
    assert (row.a.text, row.a["href"]) == ("Poison", url("merge", merge))
