"""How long the review pages take on PostgreSQL, with synthetic contacts written by SQL.

uv run python -m tests.benchmarks.pages [--contacts N]

Each request goes through Django's test client: middleware, view, queries and template, but no
network. A tenth as many sets as contacts are open, each of two records, and a hundredth as many
leads match a contact.
"""

import argparse
import html
import os
import random
import re
import statistics
import sys
import tempfile
import time
from importlib import import_module
from unittest import mock

from tests.services import Postgres

TARGET, WIDE_TARGET = 150, 500
WIDE_RECORDS, WIDE_FIELDS = 10, 1000

LETTERS = "initcap(translate(left(md5(({})::text), {}), '0123456789', 'aeioulmnrs'))"
# The contacts n and n + half are the same person, so a set's rows are far apart on disk.
CONTACT_COLUMNS = {
    "external_id": "'X' || n",
    "first_name": LETTERS.format("person % 5000", 6),
    "last_name": LETTERS.format("person + 5000", 8),
    "email": "'person' || person || '@example.com'",
    "phone": "'+1202' || lpad(n::text, 7, '0')",
    "company": "'Company ' || person % 20000",
    "title": "'Title ' || n % 37",
    "street": "n % 900 || ' Main Street'",
    "city": "'City ' || n % 499",
    "source": "'source ' || n % 7",
    "owner": "'Owner ' || lpad((n % 199)::text, 3, '0')",
    "behavior_score": "n % 101",
    "created_at": "now() - n * interval '1 minute'",
    "updated_at": "now() - n * interval '1 second'",
    "custom": "'{}'",
    "email_opt_out": "n % 9 = 0",
    "do_not_call": "false",
    "is_active": "true",
}
ACCOUNTS = 200


def fill(contacts):
    from django.db import connection

    from crm_merge.contacts.models import Account, Activity, Contact, Lead
    from crm_merge.matching.config import MatchConfig
    from crm_merge.models import CrossMatch, DuplicateSet, Member
    from crm_merge.registry import get_schema
    from crm_merge.sets import search_text

    def insert(model, source, /, **values):
        defaults = {f.column: f.get_default() for f in model._meta.fields}
        plain = {name: repr(v) for name, v in defaults.items() if type(v) in (str, bool, int)}
        values = plain | values
        columns, expressions = ", ".join(values), ", ".join(values.values())
        run(f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {expressions} FROM {source}")

    run = connection.cursor().execute
    sets, half, kind = contacts // 10, contacts // 2, str(get_schema(Contact).content_type.pk)
    person = f"CASE WHEN n > {half} AND n % 5 = 0 THEN n - {half} ELSE n END"
    people = f"(SELECT n, {person} AS person FROM generate_series(1, {contacts}) n) people"
    Account.objects.bulk_create(Account(name=f"Account {n}") for n in range(ACCOUNTS))
    insert(Contact, people, **CONTACT_COLUMNS, account_id=f"1 + person / 5 % {ACCOUNTS}")
    leads = f"(SELECT n, 100 * n AS person FROM generate_series(1, {contacts // 100}) n) leads"
    insert(Lead, leads, **CONTACT_COLUMNS)
    insert(
        CrossMatch,
        leads,
        content_type_id=str(get_schema(Lead).content_type.pk),
        match_content_type_id=kind,
        key="n",
        match_key="person",
        action="'convert'",
        state="'open'",
        confidence="(ARRAY['certain', 'likely', 'possible'])[1 + n % 3]",
        created_at="now()",
        changed_at="now()",
        problems="'[]'",
    )
    insert(
        DuplicateSet,
        f"generate_series(1, {sets}) n",
        content_type_id=kind,
        state="'open'",
        origin="'scan'",
        confidence="(ARRAY['certain', 'likely', 'possible'])[1 + n % 3]",
        size="2",
        created_at="now()",
        changed_at="now()",
        problems="'[]'",
    )
    members = f"generate_series(1, {sets}) n, (VALUES (0), ({half})) sides (shift)"
    key = "5 * n + shift"
    insert(Member, members, content_type_id=kind, duplicate_set_id="n", key=key, live="true")
    insert(Activity, members, contact_id=key, kind="'call'", occurred_at="now()")
    run("ANALYZE")
    for config in map(MatchConfig, map(get_schema, (Contact, Lead))):
        # As after a scan. Until then, explaining a match searches the whole table for rivals.
        config.begin_scan()
        config.mark_indexed(config.keys_digest, str(contacts))
    start = time.perf_counter()
    search_text.prepare(get_schema(Contact))  # As a worker's sweep, or the first search, does.
    print(f"The sets' text was copied in {time.perf_counter() - start:.1f} s")
    run("VACUUM ANALYZE")


def timed(request, *arguments, status=200):
    start = time.perf_counter()
    response = request(*arguments)
    assert response.status_code == status, response.status_code
    return 1000 * (time.perf_counter() - start), response


def report(name, times, target=None):
    """Returns whether the target was missed."""
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    aim = f" (target: under {target} ms)" if target else ""
    print(f"{name}: median {statistics.median(times):.0f} ms, p95 {p95:.0f} ms{aim}", flush=True)
    return bool(target) and p95 >= target


def queue_requests(sets):
    """For each kind of request, a function that gives a query string."""
    pick = random.Random(1).randint
    searches = {
        "a rare email": lambda: f"q=person{5 * pick(1, sets)}@",
        "a phone number": lambda: f"q=(202)+{5 * pick(1, sets):07}",
        "a key": lambda: f"q={5 * pick(1, sets)}",
        "a rare name with accents": lambda: "q=%C3%89lma+R%C3%B8",
        "a word in no set": lambda: "q=nobody",
        "a word in some sets": lambda: f"q=person{pick(10, 49)}",
        "a word in every set": lambda: "q=example",
        "two words in every set": lambda: "q=company+example",
    }
    others = {
        "first 20 pages": lambda: f"page={pick(1, 20)}",
        "any page": lambda: f"page={pick(1, sets // 50)}",
        "one confidence": lambda: "confidence=likely",
        "3 records or more": lambda: "size=3",
        "assigned to nobody": lambda: "assigned=no+one",
        "every state": lambda: "state=all",
        "one owner of 199": lambda: f"owner=Owner+{pick(100, 198)}",
        "a word in every owner": lambda: "owner=own",
        "one source of 7": lambda: f"source=source+{pick(0, 6)}",
        "searched, filtered and sorted": lambda: "q=example&source=source+3&sort=owner",
    }
    sorts = {
        f"sorted by {name}": lambda name=name: f"sort={name}&page={pick(1, 20)}"
        for name in ("doubt", "size", "newest", "state", "owner", "source")
    }
    return searches, others | sorts


def lists(sets):
    """For each kind of request, a function that gives an address."""
    searches, others = queue_requests(sets)
    api = {"all": str, "one confidence": others["one confidence"], **searches}
    matches = {"all": str, **{n: searches[n] for n in ("a rare email", "a word in every set")}}
    places = [
        ("Queue", "/dedupe/sets/?", searches | others),
        ("API", "/dedupe/api/sets/?limit=50&", api),
        ("Matches", "/dedupe/matches/?model=contacts.lead&", matches),
    ]
    return {
        f"{place}, {name}": lambda start=start, query=query: start + query()
        for place, start, queries in places
        for name, query in queries.items()
    }


def measure(client, name, path, count=20, target=TARGET):
    times = [timed(client.get, path())[0] for _ in range(count + 1)]
    return report(name, times[1:], target)


def measure_lists(client, sets):
    pick = random.Random(1).randint
    missed = [
        measure(client, name, path, target=None if name.startswith("Matches") else TARGET)
        for name, path in lists(sets).items()
    ]
    missed += [measure(client, "Preview", lambda: f"/dedupe/sets/{pick(1, sets)}/", 100)]
    measure(client, "Overview", lambda: "/dedupe/", 8, None)
    return any(missed)


def measure_limited(client, sets, accounts):
    """As a user whom `visible_to` limits to the contacts of some accounts."""
    from crm_merge.contacts.models import Contact
    from crm_merge.registry import get_schema

    def visible_to(user):
        return Contact.objects.filter(account__lte=accounts)

    names = ["first 20 pages", "a rare email", "a word in every set", "sorted by owner"]
    title, paths = f"{accounts} of {ACCOUNTS} accounts visible", lists(sets)
    with mock.patch.dict(vars(get_schema(Contact)), visible_to=visible_to):
        missed = [measure(client, f"{title}, {n}", paths[f"Queue, {n}"], 10) for n in names]
        return measure(client, f"{title}, API", paths["API, all"], 10) or any(missed)


def measure_wide(client, sets):
    from crm_merge import actions
    from crm_merge.contacts.models import Contact, CustomField

    values = {
        "text": lambda n: f"Value {n}",
        "integer": lambda n: n,
        "decimal": lambda n: f"{n}.50",
        "date": lambda n: f"{1990 + n % 30}-{1 + n % 12:02}-{1 + n % 28:02}",
    }
    kinds = [*["text"] * 7, "integer", "decimal", "date"]
    fields = CustomField.objects.bulk_create(
        CustomField(name=f"f{n}", label=f"Field {n}", type=kinds[n % 10])
        for n in range(WIDE_FIELDS)
    )
    previews, choices, merges = [], [], []
    for _round in range(11):
        records = Contact.objects.bulk_create(
            Contact(
                first_name="Wide",
                last_name="Record",
                custom={f.name: values[f.type](at * 1009 + n) for n, f in enumerate(fields)},
            )
            for at in range(WIDE_RECORDS)
        )
        url = f"/dedupe/sets/{actions.create_set(records).pk}/"
        took, response = timed(client.get, url)
        previews.append(took)
        took, response = timed(client.post, url, {"sheet": sheet(response), "pick": "7:f0"})
        choices.append(took)
        decision = {"sheet": sheet(response), "decide": "merge"}
        merges.append(timed(client.post, url, decision, status=302)[0])
        assert Contact.objects.get(pk__in=[r.pk for r in records]).custom["f0"] == "Value 7063"
    name = f"{WIDE_RECORDS} records by {WIDE_FIELDS:,} differing fields"
    missed = report(f"{name}, previewed", previews[1:], WIDE_TARGET)
    report(f"{name}, a value chosen", choices[1:])
    report(f"{name}, merged", merges[1:])
    ordinary = random.Random(2).sample(range(1, sets + 1), 40)
    times = [timed(client.get, f"/dedupe/sets/{pk}/")[0] for pk in ordinary]
    missed |= report(f"Preview, with {WIDE_FIELDS:,} empty custom fields", times, TARGET)
    CustomField.objects.all().delete()
    return missed


def measure_decided(client, sets):
    """Search a tab that has decided sets, whose records are read because they keep no copy."""
    from django.db import connection

    from crm_merge.models import DuplicateSet, Member
    from crm_merge.sets.search_text import NO_COPY

    Member.objects.filter(duplicate_set__gt=sets * 0.9).update(live=False)
    DuplicateSet.objects.filter(pk__gt=sets * 0.9).update(state="dismissed", **NO_COPY)
    connection.cursor().execute(f"VACUUM ANALYZE {DuplicateSet._meta.db_table}")
    paths, missed = lists(sets), []
    for state in ("open", "all"):
        for name in ("a rare email", "one owner of 199"):
            path = paths[f"Queue, {name}"]
            title = f"A tenth dismissed, {state} sets, {name}"
            missed += [measure(client, title, lambda p=path, s=state: f"{p()}&state={s}", 10)]
    return any(missed)


def sheet(response):
    return html.unescape(re.search(r'name="sheet" value="([^"]*)"', response.text)[1])


def start_django(url, folder):
    """Returns a logged-in client."""
    from django.core.management import call_command
    from django.test import Client

    os.environ.update(
        DJANGO_SETTINGS_MODULE="crm_merge.standalone.settings",
        DATABASE_URL=url,
        CRM_MERGE_DATA=folder,
        CELERY_BROKER_URL="memory://",
        CRM_MERGE_LOG_LEVEL="WARNING",
        ALLOWED_HOSTS="testserver",
    )
    import_module("crm_merge.standalone.wsgi")
    call_command("migrate", verbosity=0)
    from django.contrib.auth.models import Group, User

    user = User.objects.get_or_create(username="reviewer")[0]
    user.groups.add(Group.objects.get(name="Duplicate admins"))
    client = Client()
    client.force_login(user)
    return client


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contacts", type=int, default=1_000_000, help="a multiple of 1,000")
    contacts = parser.parse_args().contacts
    with Postgres(durable=True) as server, tempfile.TemporaryDirectory() as folder:
        client = start_django(server.url, folder)
        fill(contacts)
        print(f"{contacts:,} contacts, {(sets := contacts // 10):,} open sets", flush=True)
        missed = [measure_lists(client, sets)]
        missed += [measure_limited(client, sets, accounts) for accounts in (1, ACCOUNTS // 2)]
        missed += [measure_wide(client, sets), measure_decided(client, sets)]
        return any(missed)


if __name__ == "__main__":
    sys.exit(main())
