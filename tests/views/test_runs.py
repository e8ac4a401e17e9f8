import csv

import pytest
from django.urls import reverse

from crm_merge import actions
from crm_merge.actions import runs
from crm_merge.models import CleanUp, Merge, Run
from crm_merge.registry import get_schema
from crm_merge.runs import set_batches
from crm_merge.views.runs import urlpatterns
from tests.host.models import Account, Customer
from tests.host.tools import PERMISSIONS, dump, make_user
from tests.runs.tools import account_set, ago, failing, make_sets, states, tally

pytestmark = [pytest.mark.usefixtures("broker"), pytest.mark.sqlite_in_ci]

NOTICE = "No worker is picking up queued work"
START = "/dedupe/runs/new/?model=host.customer"
OF_A_RUN = [route.name for route in urlpatterns if route.pattern.converters]


@pytest.fixture
def ana(client):
    client.force_login(user := make_user("ana", *PERMISSIONS, tenants=["north"]))
    return user


def url(name, run):
    return reverse(f"crm_merge:{name}", args=[run.pk] if name in OF_A_RUN else [])


def steer(client, run, step):
    return client.post(url("steer_run", run), {"step": step}, follow=True)


def report(client, run):
    text = b"".join(client.get(url("run_report", run)).streaming_content).decode()
    return list(csv.DictReader(text.splitlines()))


@pytest.mark.parametrize("method", ["get", "post"])
@pytest.mark.parametrize("name", [route.name for route in urlpatterns])
def test_every_route_needs_a_login_and_a_permission(client, name, method):
    address = url(name, actions.merge_all(Customer))

    assert "login" in getattr(client, method)(address).url
    client.force_login(make_user("ben"))
    assert getattr(client, method)(address).status_code == 403


@pytest.mark.parametrize("step", ["pause", "resume", "cancel", "retry"])
def test_a_reviewer_can_watch_a_run_but_not_steer_it(client, step):
    make_sets(1)
    run = actions.merge_all(Customer, background=True)
    client.force_login(make_user("ben", "review", "merge"))

    assert 'name="step"' not in client.get(url("run", run)).text
    assert steer(client, run, step).status_code == 403
    assert client.post(url("undo_run", run)).status_code == 403
    assert client.post(START, {"confidence": "certain"}).status_code == 403


@pytest.mark.parametrize("stage", ["asked for", "enrolled", "dry", "done"])
def test_another_scopes_run_does_not_exist(client, ana, broker, stage):
    account_set("south")
    ben = make_user("ben", "merge_in_bulk", tenants=["south"])
    run = runs.start_run(get_schema(Account), user=ben, dry_run=stage == "dry")
    if stage != "asked for":
        broker.deliver_one() if stage == "enrolled" else broker.deliver_all()
    ana.is_staff = True
    ana.save()

    answers = {client.post(url(name, run), {"step": "cancel"}).status_code for name in OF_A_RUN}

    assert answers == {404}
    assert str(run) not in client.get("/dedupe/runs/?model=host.account").text
    assert str(run) not in client.get("/admin/crm_merge/run/").text
    assert ">0 sets<" in client.get("/dedupe/runs/new/?model=host.account").text


def test_the_admin_lists_runs_and_cannot_change_them(admin_client):
    run = actions.merge_all(Customer)

    assert str(run) in admin_client.get("/admin/crm_merge/run/").text
    assert admin_client.get(f"/admin/crm_merge/run/{run.pk}/change/").url == url("run", run)
    assert admin_client.post(f"/admin/crm_merge/run/{run.pk}/delete/").status_code == 403


def test_starting_twice_starts_one_run(client, ana, broker):
    found = make_sets(1) + make_sets(1, confidence="likely")

    for _ in range(2):
        client.post(START, {"confidence": "certain", "merge": "on"})
    broker.deliver_all()

    assert (Run.objects.get().user, states(found)) == (ana, ["merged", "open"])


def test_the_form_starts_a_dry_run_unless_merging_is_asked_for(client, ana, broker):
    (found,) = make_sets(1)

    client.post(START, {"confidence": "certain"})
    broker.deliver_all()

    (row,) = report(client, Run.objects.get())
    assert (row["outcome"], row["set_id"]) == ("would_merge", str(found.pk))
    assert states([found]) == ["open"]


@pytest.mark.parametrize("form", [{"merge": "on"}, {"confidence": "certain", "max_sets": "0"}])
def test_a_mistake_in_the_form_starts_nothing(client, ana, form):
    assert 'class="notice bad" ' in client.post(START, form).text.split("<h1>")[1]
    assert not Run.objects.exists()


def test_a_finished_run_counts_the_sets_that_someone_else_decided(client, ana, broker):
    dismissed, _ = make_sets(2)
    run = runs.start_run(get_schema(Customer), user=ana)
    broker.deliver_one()
    actions.dismiss(dismissed, user=ana)
    broker.deliver_all()

    page = client.get(url("run", run)).text

    assert "2 of 2 sets" in page
    assert "Settled elsewhere</dt><dd>1<" in page


def test_a_set_says_that_its_run_is_paused(client, ana, broker):
    (found,) = make_sets(1)
    run = runs.start_run(get_schema(Customer), user=ana)
    broker.deliver_one()
    address = reverse("crm_merge:set", args=[found.pk])
    assert "merges in the background" in client.get(address).text

    steer(client, run, "pause")

    assert "in a run that is paused" in client.get(address).text


def test_a_step_that_comes_too_late_says_so(client, ana):
    assert "already ended" in steer(client, actions.merge_all(Customer), "pause").text


def test_the_page_and_the_report_give_reasons_as_text(client, ana):
    make_sets(1), make_sets(1, name="<b>x</b>")
    with failing("<b>x</b>"):
        run = actions.merge_all(Customer)
    page = client.get(url("run", run)).text
    run.entries.update(message="=1+1")

    assert "cannot take &lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>x" not in page
    assert "Default rules" in page
    failed, merged = report(client, run)
    assert (failed["outcome"], failed["reason"]) == ("failed", "'=1+1")
    assert merged["surviving_id"] == Merge.objects.get().survivor_key


def test_keys_that_a_program_got_wrong_do_not_break_the_page(client, ana):
    run = actions.merge_many(Customer, [["one", "two"], []])

    assert "one, two" in client.get(url("run", run)).text


def test_undo_asks_first_and_lists_what_stands(client, ana, broker):
    make_sets(3)
    run = actions.merge_all(Customer)
    Merge.objects.filter(pk=Merge.objects.first().pk).update(snapshot="")
    before = dump()

    question = client.get(url("undo_run", run)).text
    assert "Undo 3 merges?" in question
    assert "1 of them cannot be undone" in question
    assert dump() == before

    assert "0 of 3 merges" in client.post(url("undo_run", run), follow=True).text
    broker.deliver_all()
    assert "except for 1 merge" in client.get(url("run", run)).text
    assert [row["outcome"] for row in report(client, run)] == ["not_undone", "undone", "undone"]


def test_the_pages_say_when_no_worker_takes_the_work(client, ana):
    make_sets(1)
    run = actions.merge_all(Customer, background=True)
    assert NOTICE not in client.get("/dedupe/").text

    Run.objects.update(touched_at=ago(minutes=1))
    assert NOTICE in client.get("/dedupe/").text

    set_batches._claim(run, "a worker with a long batch")
    assert NOTICE not in client.get("/dedupe/").text


def test_a_paused_run_needs_no_worker(client, ana):
    make_sets(1)
    steer(client, actions.merge_all(Customer, background=True), "pause")
    Run.objects.update(touched_at=ago(minutes=1))

    assert NOTICE not in client.get("/dedupe/").text


def test_a_killed_run_shows_as_interrupted_with_no_sweep(client, ana):
    run = actions.merge_all(Customer)
    Run.objects.update(state="running", finished_at=None, touched_at=ago(hours=1))

    assert "Interrupted" in client.get(url("run", run)).text
    assert tally(run)[0] == "interrupted"


def test_queries_do_not_grow_with_the_sets_shown(client, ana, django_assert_max_num_queries):
    make_sets(2)
    small = actions.merge_all(Customer)
    make_sets(20)
    large = actions.merge_all(Customer)

    with django_assert_max_num_queries(100) as few:
        client.get(url("run", small))
    with django_assert_max_num_queries(len(few)):
        client.get(url("run", large))


def test_undoing_a_bulk_run_needs_the_permission_to_merge_in_bulk(client):
    make_sets(2)
    run = actions.merge_all(Customer)
    client.force_login(make_user("ben", "review", "merge", "undo"))

    assert url("undo_run", run) not in client.get(url("run", run)).text
    assert client.get(url("undo_run", run)).status_code == 403
    assert client.post(url("undo_run", run)).status_code == 403
    client.force_login(make_user("cy", "undo", "merge_in_bulk"))
    assert url("undo_run", run) in client.get(url("run", run)).text


@pytest.mark.parametrize(("ticked", "is_real"), [({}, False), ({"merge": 1, "email": 1}, True)])
def test_a_clean_up_is_a_dry_run_and_emails_nobody_unless_asked(client, ana, ticked, is_real):
    ana.email = "ana@example.com"
    ana.save()
    form = {"models": ["host.customer"], "confidence": "certain", **ticked}

    client.post(reverse("crm_merge:start_clean_up"), form)

    started = CleanUp.objects.get()
    assert (started.user, started.dry_run) == (ana, not is_real)
    assert (started.notify, started.site_url) == ([ana.email] * is_real, "http://testserver")
