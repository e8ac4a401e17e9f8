import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from crm_merge import actions, hooks
from crm_merge.actions import history
from crm_merge.contacts.models import Contact
from crm_merge.models import DuplicateSet, Scan, UndoEntry
from crm_merge.registry import get_schema
from tests.api.tools import faults, naming, pair, set_of
from tests.host import models as host
from tests.host.tools import make
from tests.runs.tools import account_set, make_sets


def test_a_set_is_made_once_and_says_why_its_records_match(api):
    a, b = (
        make(Contact, first_name=n, last_name="Ruiz", email="r@r.example")
        for n in ("Bob", "Robert")
    )

    made, again = api.post("sets/", 201, **naming(a, b)), api.post("sets/", 201, **naming(b, a))
    (link,) = api.get(f"sets/{made['id']}/")["matches"]

    assert made == again
    assert (made["name"], made["state"], made["origin"]) == ("Bob Ruiz", "open", "manual")
    assert "Email" in [reason["label"] for reason in link["reasons"] if reason["agrees"]]


def test_the_model_can_be_left_out_for_contacts_or_the_only_model(api, monkeypatch):
    _, a, b = pair()
    assert api.post("merges/preview/", records=[a.pk, b.pk])["model"] == "contacts.contact"
    monkeypatch.setitem(hooks._registered, "default_model", [])
    assert faults(api.post("merges/preview/", 400, records=[a.pk, b.pk])) == [("model", "required")]
    monkeypatch.setattr("crm_merge.registry._schemas", {Contact: get_schema(Contact)})

    assert api.post("merges/preview/", records=[a.pk, b.pk])["model"] == "contacts.contact"


def test_sets_are_filtered(api):
    (ada, first, _), (trio,) = pair(), make_sets(1, size=3)
    dismissed = actions.dismiss(pair(last_name="Lind", email="")[0])
    contacts = {"model": "contacts.contact"}

    assert api.ids("sets/") == [ada.pk, trio.pk, dismissed.pk]
    assert api.ids("sets/", state="dismissed") == [dismissed.pk]
    assert api.ids("sets/", q="ada okaf", **contacts) == [ada.pk]
    assert api.ids("sets/", record=first.pk, **contacts) == [ada.pk]
    for only in ({"confidence": "certain"}, {"origin": "import"}, {"min_size": 3}):
        assert api.ids("sets/", **only) == [trio.pk]


def test_merging_while_paging_skips_no_set(api):
    ids, seen = [found.pk for found in make_sets(5)], []
    page = api.get("sets/", state="open", limit=2)
    assert page["count"] == 5

    while True:
        for found in page["results"]:
            seen.append(found["id"])
            api.post(f"sets/{found['id']}/merge/")
        if not page["next"]:
            break
        page = api.client.get(page["next"]).json()

    assert seen == ids
    assert {found["name"] for found in api.get("sets/", state="merged")["results"]} == {"Ann"}


def test_records_that_leave_together_become_a_set(api):
    found, *records = set_of(Contact, {}, {}, {}, {})
    keys = [str(record.pk) for record in records]

    answer = api.post(f"sets/{found.pk}/split/", records=[r.pk for r in records[2:]], shown=keys)

    assert (answer["set"]["records"], answer["new_set"]["records"]) == (keys[:2], keys[2:])
    assert api.post(f"sets/{found.pk}/split/", 400, records=keys[:2])["code"] == "bad_split"


def test_a_set_that_has_changed_is_not_dismissed(api):
    found, a, b, _ = set_of(Contact, {}, {}, {})

    assert api.post(f"sets/{found.pk}/dismiss/", 409, shown=[a.pk, b.pk])["code"] == "stale"


def test_a_dismissed_set_does_not_merge_until_it_is_reopened(api):
    path = f"sets/{pair()[0].pk}/"

    assert api.post(f"{path}dismiss/")["state"] == "dismissed"
    assert api.post(f"{path}merge/", 409)["code"] == "dismissed"
    assert api.post(f"{path}reopen/")["state"] == "open"
    assert api.post(f"{path}merge/")["losers"]


def test_a_queued_set_is_merged_by_a_worker_with_its_choices(api, broker):
    path, asked = f"sets/{pair()[0].pk}/", {"overrides": {"title": {"value": "CMO"}}}

    run, again = (api.post(f"{path}queue/", 202, **asked) for _ in range(2))
    assert api.get(path)["state"] == "queued"
    broker.deliver_all()

    assert run["id"] == again["id"]
    assert api.ids("merges/", run=run["id"]) == [api.get(path)["merge"]]
    assert Contact.objects.get().title == "CMO"


def test_an_approved_set_waits_for_a_bulk_run(api, broker):
    approved, other = pair()[0], pair()[0]

    assert api.post(f"sets/{approved.pk}/approve/")["approved"]
    api.post("runs/", 202, model="contacts.contact", confidence="approved", dry_run=False)
    broker.deliver_all()

    assert api.ids("sets/", state="open") == [other.pk]


@pytest.fixture
def grow(ana):
    """Adds rows to every list. Returns the addresses of the lists."""
    run = actions.merge_many(host.Account, [account_set("north").member_pks()], user=ana)
    undo = history.start_undo(run, user=ana)
    rule_set = actions.save_rules(host.Product, {}, name="First", user=ana)

    def grow(count):
        for _ in range(count):
            found, *_ = pair()
            merge = actions.merge_set(account_set("north"), user=ana)
            held = account_set("north")
            actions.queue(make_sets(1)[0], user=ana)
            run.entries.create(duplicate_set=held, outcome="held")
            run.merges.add(merge)
            UndoEntry.objects.create(undo=undo, merge=merge, code="later_merge")
            Scan.objects.create(content_type=found.content_type, state="done")
            actions.save_rules(Contact, {}, name=f"Rules {found.pk}", user=ana)
            rule = {"name": f"Rule {found.pk}", "fields": ["name"], "strategy": "always_replace"}
            actions.save_rules(host.Product, {"rules": [rule]}, name="First", user=ana)
        return [
            *("sets/", "merges/", "runs/", "scans/", "rule-sets/", "contacts/"),
            *(f"runs/{run.pk}/entries/", f"runs/{run.pk}/undo/refusals/"),
            f"rule-sets/{rule_set.pk}/versions/",
        ]

    return grow


def test_queries_do_not_grow_with_the_rows_listed(api, grow):
    def measure(path):
        api.get(path)
        with CaptureQueriesContext(connection) as queries:
            rows = len(api.get(path)["results"])
        return rows, len(queries)

    few = {path: measure(path) for path in grow(1)}
    many = {path: measure(path) for path in grow(6)}

    assert {p: (few[p], many[p]) for p in few if many[p][0] < few[p][0] + 6} == {}
    assert {p: count for p, (_, count) in many.items()} == {p: n for p, (_, n) in few.items()}


def test_a_held_set_says_why(api, broker):
    found, a, b = set_of(host.Customer, {}, {})
    for bio, customer in enumerate((a, b)):
        make(host.Profile, customer=customer, bio=bio)
    DuplicateSet.objects.update(confidence="certain")
    actions.merge_all(host.Customer)

    held = api.get(f"sets/{found.pk}/")

    assert (held["state"], held["problems"][0]["code"]) == ("held", "collision")
