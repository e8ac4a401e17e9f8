"""A large queue is searched by its sets' copies of their records' text, which must stay true."""

import random
from dataclasses import replace

import pytest
from django.core.management import call_command
from django.db import OperationalError

from crm_merge import actions
from crm_merge.actions import edit_sets
from crm_merge.contacts.models import Contact, Lead
from crm_merge.models import DuplicateSet, SearchSetup, SetEdit
from crm_merge.queries import set_search
from crm_merge.queries.queue import Queue
from crm_merge.registry import get_schema
from crm_merge.sets import search_text
from crm_merge.storage import text_search
from tests.host import models as host
from tests.host.tools import make
from tests.views import tools
from tests.views.test_search import CASES


@pytest.fixture(autouse=True)
def large_queue(db, monkeypatch):
    monkeypatch.setattr(search_text, "SMALL_QUEUE", 0)


def listed(model=Contact, user=None, **filters):
    return list(Queue(schema=get_schema(model), user=user, **filters).page(1, 50)[1])


def stored():
    rows = DuplicateSet.objects.values_list(*DuplicateSet.SEARCH_COLUMNS)
    return " ".join(text for row in rows for text in row if text)


def set_of(model, *values):
    return tools.set_of(model, *values)[0]


def named(*names, **values):
    return set_of(Contact, *({"first_name": name, **values} for name in names))


def record(name):
    return Contact.objects.get(first_name=name)


def test_a_copy_is_found_however_the_words_are_typed():
    cases = CASES | {"Əliyev": ("last_name", ["\u0259liyev"], [])}
    ids = {text: set_of(Contact, {}, {name: text}).pk for text, (name, *_) in cases.items()}

    for text, (_name, finding, missing) in cases.items():
        for words in (*finding, *missing):
            assert (ids[text] in listed(q=words)) == (words in finding), words
    assert "strasser lokke" in stored()


def test_all_the_words_must_be_in_one_record():
    found = named("Ada Quill", "Bea Stone", "Cy Marsh")
    pair = named("Di Marsh", "Ed Stone")

    for words in ("quill ada", "stone bea", "marsh cy", f"#{record('Cy Marsh').pk}"):
        assert listed(q=words) == [found.pk]
    assert listed(q="stone ed") == [pair.pk]
    assert listed(q="ada stone") == listed(q="bea marsh") == listed(q="di stone") == []


def test_an_owner_filters_and_sorts_together_with_decided_sets():
    west, none, east = named("A", "B", owner="West"), named("C", "D"), named("E", "F", owner="Éa")
    mid = set_of(Contact, {"owner": "Zed"}, {"owner": "middle west"})
    actions.dismiss(west)

    assert listed(owner="WEST") == [mid.pk]
    assert listed(owner="ea") == [east.pk]
    assert listed(owner="west", state="all", sort="owner") == [mid.pk, west.pk]
    assert listed(sort="owner")[-1] == none.pk
    queue = Queue(schema=get_schema(Contact), user=None, sort="owner")
    assert [s.pk for sets in queue.waiting_after(mid.pk) for s in sets][-1] == none.pk


def test_many_decided_sets_are_searched_only_for_their_own_tabs(monkeypatch, admin_client):
    monkeypatch.setattr(set_search, "_FEW_DECIDED", 0)
    named("Ada", "Ada")
    actions.dismiss(dismissed := named("Ada", "Adah"))

    counts, _page = Queue(schema=get_schema(Contact), user=None, q="ada").page(1, 50)

    assert (counts["open"], counts["dismissed"], counts["all"]) == (1, None, None)
    assert listed(q="ada", state="dismissed") == [dismissed.pk]
    assert "Not duplicates</a>" in admin_client.get("/dedupe/sets/?q=ada").text


def test_a_saved_record_is_found_by_its_new_values():
    found, ada = named("Ada", "Bea"), record("Ada")
    assert listed(q="ada") == [found.pk]

    ada.first_name = "Grace"
    ada.save()
    assert listed(q="grace") == [found.pk]
    ada.owner = "North"
    ada.save(update_fields=["owner"])
    assert listed(owner="north") == [found.pk]
    assert "ada" not in stored()
    assert not SetEdit.objects.exists()


def test_a_merge_outside_the_set_and_its_undo_are_followed():
    found, other = named("Ada", "Bea"), make(Contact)
    assert listed(q="grace") == []

    renamed = {"first_name": {"value": "Grace"}}
    merge = actions.merge([record("Ada"), other], survivor=record("Ada"), overrides=renamed)
    assert listed(q="grace") == [found.pk]
    actions.undo(merge)
    assert listed(q="ada") == [found.pk]


def test_a_converted_lead_and_an_import_are_followed(tmp_path):
    file = tmp_path / "contacts.csv"
    file.write_text("Id,First Name\n1,Ada\n2,Bea\n")
    call_command("dedupe", "import", file)
    found = actions.create_set(list(Contact.objects.all()))
    assert listed(q="ada") == [found.pk]

    actions.convert(make(Lead, email="ada@north.example"), record("Ada"))
    assert listed(q="north") == [found.pk]
    file.write_text("Id,First Name\n1,Ada\n2,Grace\n")
    call_command("dedupe", "import", file)
    assert listed(q="grace") == [found.pk]


@pytest.mark.parametrize("few_hits", [0, 100])
def test_a_value_that_update_removed_is_never_a_hit(monkeypatch, few_hits):
    monkeypatch.setattr(set_search, "_FEW_HITS", few_hits)
    *_others, last = (named(name, name, owner="West") for name in "ABCD")
    schema = get_schema(Contact)

    for find in (
        lambda queue: list(queue.page(1, 1)[1]),
        lambda queue: [found.pk for found in queue.sets()],
        lambda queue: [found.pk for found in queue.waiting()],
    ):
        Contact.objects.update(owner="West")
        search_text.refresh(schema)
        assert len(listed(owner="west")) == 4
        Contact.objects.exclude(first_name="D").update(owner="East")
        assert find(Queue(schema=schema, user=None, owner="west")) == [last.pk]


def test_the_sweep_goes_round_the_sets_for_what_update_wrote(monkeypatch):
    monkeypatch.setattr(search_text, "_SETS_PER_SWEEP", 2)
    ids, schema = [named(name, name).pk for name in "ABC"], get_schema(Contact)
    search_text.prepare(schema)

    for owner in ("West", "East"):
        Contact.objects.update(owner=owner)
        search_text.refresh_some(schema)
        assert listed(owner=owner) == ids[:2]
        search_text.refresh_some(schema)
        assert listed(owner=owner) == ids


def test_a_copy_goes_with_a_decision_an_erasure_or_a_record_that_leaves():
    merged, dismissed = named("Ada", "Ada"), named("Bea", "Bea")
    named("Cyril", "Dora", "Edith", "Flora", owner="West")
    split = named("Gus", "Hal", "Ivy")
    search_text.prepare(get_schema(Contact))

    actions.merge_set(merged)
    actions.dismiss(dismissed)
    actions.erase(Contact, record("Cyril").pk)
    record("Dora").delete()
    edit_sets.split(split, [str(record("Gus").pk)])

    assert stored() == ""
    assert len(listed(q="edith") + listed(q="ivy")) == 2
    assert listed(q="cyril") == listed(q="gus") == []
    edit_sets.reopen(dismissed)
    assert listed(q="bea") == [dismissed.pk]


def test_copies_go_when_a_field_is_excluded_or_the_queue_is_small(monkeypatch):
    named("Ada", "Ada", email="ada@north.example")
    search_text.prepare(schema := get_schema(Contact))
    assert "north" in stored()

    monkeypatch.setitem(vars(schema), "exclude", frozenset({"email"}))
    assert listed(q="north") == []
    assert "ada" in stored()
    assert "north" not in stored()

    monkeypatch.setattr(search_text, "SMALL_QUEUE", 1)
    search_text.refresh_some(schema)
    assert (stored(), SearchSetup.objects.count()) == ("", 0)


def test_a_search_reads_the_records_if_the_database_is_too_busy_to_copy_them(monkeypatch):
    def locked(work):
        raise OperationalError("database is locked")

    found = named("Ada", "Ada")
    monkeypatch.setattr(search_text, "atomically", locked)

    assert listed(q="ada") == [found.pk]


@pytest.mark.parametrize("few_lines", [0, 3])
def test_a_linked_owner_goes_by_its_name_today(monkeypatch, few_lines):
    monkeypatch.setattr(text_search, "_FEW_LINES", few_lines)
    columns = get_schema(host.Customer).fixed_layout.columns
    for name, stand_in in [("owner", "label"), ("source", "status")]:
        monkeypatch.setitem(columns, name, replace(columns[stand_in], name=name))
    silver, gold = (make(host.Label, name=name) for name in ("Silver", "Gold"))
    first = set_of(host.Customer, {}, {"label": silver, "status": "vip"})
    second = set_of(host.Customer, {}, {"label": gold})
    assert listed(host.Customer, sort="owner") == [second.pk, first.pk]

    host.Label.objects.filter(pk=silver.pk).update(name="Bronze")

    assert listed(host.Customer, owner="silver") == []
    assert listed(host.Customer, owner="bronze", source="important") == [first.pk]
    assert listed(host.Customer, sort="owner") == [first.pk, second.pk]


@pytest.mark.parametrize("small_queue", [0, 1000])
def test_a_choice_is_sorted_by_its_label(monkeypatch, small_queue):
    monkeypatch.setattr(search_text, "SMALL_QUEUE", small_queue)
    columns = get_schema(host.Customer).fixed_layout.columns
    monkeypatch.setitem(columns, "source", replace(columns["status"], name="source"))
    none, new, unlisted, vip = (
        set_of(host.Customer, {}, {"status": code}).pk for code in ("", "new", "old", "vip")
    )
    assert listed(host.Customer, sort="source") == [new, unlisted, vip, none]

    relabelled = [("", "Any"), ("new", "Recent"), ("vip", "Élite")]
    monkeypatch.setattr(columns["status"].field, "choices", relabelled)

    assert listed(host.Customer, sort="source") == [vip, unlisted, new, none]


@pytest.mark.parametrize("small_queue", [0, 1000])
def test_no_hit_count_or_order_tells_of_a_hidden_record(monkeypatch, admin_user, small_queue):
    monkeypatch.setattr(search_text, "SMALL_QUEUE", small_queue)
    schema = get_schema(Contact)
    columns = schema.fixed_layout.columns
    monkeypatch.setitem(columns, "owner", replace(columns["reports_to"], name="owner"))
    monkeypatch.setitem(vars(schema), "visible_to", lambda _: Contact.objects.filter(title=""))
    hidden = make(Contact, external_id="Abel", title="hidden")
    shown, other = make(Contact, external_id="Zed"), make(Contact, external_id="Yan")
    first, second = named("Ada", "Ada", reports_to=hidden), named("Ada", "Ada", reports_to=shown)
    set_of(Contact, {"first_name": "Ada"}, {"first_name": "Bea", "title": "hidden"})

    counts, page = Queue(schema=schema, user=admin_user, q="ada").page(1, 50)

    assert (counts["all"], list(page)) == (2, [first.pk, second.pk])
    assert listed(user=admin_user, q="bea") == listed(user=admin_user, owner="abel") == []
    assert listed(user=admin_user, sort="owner") == [second.pk, first.pk]
    actions.merge([other, shown], survivor=other)
    assert listed(user=admin_user, owner="yan") == [second.pk]


@pytest.mark.parametrize("most_visible", [0, 100])
def test_a_limited_user_sees_the_same_sets_of_a_large_queue(
    monkeypatch, admin_user, admin_client, most_visible
):
    monkeypatch.setattr(set_search, "_MOST_VISIBLE", most_visible)
    merged, seen = named("Ada", "Ada", title="hidden"), named("Bea", "Bea")
    set_of(Contact, {}, {"title": "hidden"})
    actions.merge_set(merged)
    # The merged set is visible by a record that was never in it.
    actions.merge([later := make(Contact, title="boss"), record("Ada")], survivor=later)
    Contact.objects.filter(pk=later.pk).update(title="")
    schema = get_schema(Contact)
    monkeypatch.setitem(vars(schema), "visible_to", lambda _: Contact.objects.filter(title=""))

    assert sorted(listed(user=admin_user, state="all")) == [merged.pk, seen.pk]
    results = admin_client.get("/dedupe/api/sets/").json()["results"]
    assert [found["id"] for found in results] == [merged.pk, seen.pk]


def test_a_user_who_sees_much_of_a_large_queue_gets_pages_without_counts(
    monkeypatch, admin_user, admin_client
):
    monkeypatch.setattr(set_search, "_MOST_VISIBLE", 0)
    made = [named("Ada", "Ada", title=title).pk for title in ("", "hidden", "", "")]
    schema = get_schema(Contact)
    monkeypatch.setitem(vars(schema), "visible_to", lambda _: Contact.objects.filter(title=""))

    pages = [Queue(schema=schema, user=admin_user).page(number, 1) for number in (1, 2, 3)]

    assert [list(page) for _counts, page in pages] == [[made[0]], [made[2]], [made[3]]]
    assert [counts["open"] for counts, _page in pages] == [None, None, 3]
    monkeypatch.setattr("crm_merge.views.queue.PAGE_SIZE", 2)
    assert "1\u20132 of many" in admin_client.get("/dedupe/sets/").text


def test_a_copy_has_every_term_that_the_record_has():
    pieces = [*"aséßSÆøİıΣςёЁƏ\u0259'\u2019 \n%_\\.-()+", "e\u0301", "ae", "0", "44", "555", "0134"]
    choose, found = random.Random(1), 0
    for _ in range(500):
        text = "".join(parts := choose.choices(pieces, k=8))
        typed = "".join(parts[choose.randrange(4) : choose.randint(4, 8)])
        for term in text_search.terms(choose.choice([typed, typed.upper(), typed.lower()])):
            if text_search.has_terms(text, [term]):
                found += 1
                assert any(s in text_search.searchable(text) for s in term.substrings), text
    assert found > 300
