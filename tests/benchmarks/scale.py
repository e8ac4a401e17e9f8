"""Runs of synthetic contacts through a real worker on Redis, each in a fresh database.

uv run python -m tests.benchmarks.scale [--sqlite] [--no-autovacuum] [--sets 10000]
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import django

from tests.services import ROOT, Postgres, Redis, Worker


def contacts(sets, size, children):
    """Sets of one person, whose records differ in their titles and have activities."""
    from crm_merge.contacts.models import Activity, Contact
    from crm_merge.registry import get_schema
    from crm_merge.sets.create import create_sets

    chance = random.Random(0)

    def word():
        return "".join(chance.choices(string.ascii_lowercase, k=8))

    for start in range(0, sets, 2000):
        people = [(word(), word()) for _ in range(min(2000, sets - start))]
        records = Contact.objects.bulk_create(
            Contact(first_name=first, last_name=last, email=f"{first}@{last}.com", title=word())
            for first, last in people
            for _ in range(size)
        )
        activities = (Activity(contact=r, subject="Call") for r in records for _ in range(children))
        Activity.objects.bulk_create(activities, batch_size=2000)
        groups = [records[at : at + size] for at in range(0, len(records), size)]
        origin = "scan" if sets > 1 else "manual"
        create_sets(get_schema(Contact), groups, origin=origin, confidence="certain")


def writes_until_the_end(run, bystander):
    """How long a host waits to write to a bystander, and to a record that is being merged."""
    from django.db import connection

    from crm_merge.contacts.models import Contact
    from crm_merge.models import DuplicateSet, Member, Run

    def wait(pk):
        started = time.perf_counter()
        Contact.objects.filter(pk=pk).update(behavior_score=1)
        return time.perf_counter() - started

    waits = {"bystander": [], "member": []}
    while Run.objects.filter(pk=run.pk, finished_at=None).exists():
        time.sleep(random.uniform(0.1, 0.3))
        waits["bystander"].append(wait(bystander.pk))
        claimed = DuplicateSet.objects.filter(run=run, state="merging").values_list("pk")[:1]
        # SQLite locks the whole file, so there the two are the same.
        for (set_id,) in claimed if connection.vendor != "sqlite" else ():
            waits["member"].append(wait(Member.objects.filter(duplicate_set=set_id)[0].key))
    return waits


def measure(sets, size, children):
    """In a process of its own, which is given the database and the broker."""
    django.setup()
    from django.core.management import call_command

    from crm_merge.actions import runs
    from crm_merge.contacts.models import Activity, Contact
    from crm_merge.registry import get_schema

    call_command("migrate", verbosity=0)
    standalone = {"DJANGO_SETTINGS_MODULE": os.environ["DJANGO_SETTINGS_MODULE"]}
    with Worker(broker_url=os.environ["CELERY_BROKER_URL"], environment=standalone) as worker:
        contacts(sets, size, children)
        bystander = Contact.objects.create(last_name="Bystander")
        run = runs.start_run(get_schema(Contact), user=None)
        waits = writes_until_the_end(run, bystander)
        worker.process.terminate()
        usage = os.wait4(worker.process.pid, 0)[2]
    run.refresh_from_db()
    # A few random addresses look like a shared mailbox, and their sets wait for a person.
    assert run.held <= sets // 1000, run.entries.first()
    assert run.merged + run.held == sets
    assert Contact.objects.count() == run.merged + size * run.held + 1
    assert Activity.objects.count() == sets * size * children
    return {
        "seconds": (run.finished_at - run.created_at).total_seconds(),
        "processor": usage.ru_utime + usage.ru_stime,
        "megabytes": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
        "waits": waits,
    }


def case(options, label, *shape):
    with ExitStack() as stack:
        environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "crm_merge.standalone.settings",
            "CRM_MERGE_DATA": stack.enter_context(tempfile.TemporaryDirectory()),
            "CELERY_BROKER_URL": stack.enter_context(Redis()).url,
            "DATABASE_URL": "",
        }
        if not options.sqlite:
            server = Postgres(durable=True)
            if options.no_autovacuum:
                with (server.folder / "cluster" / "postgresql.conf").open("a") as file:
                    file.write("autovacuum = off\n")
            environment["DATABASE_URL"] = stack.enter_context(server).url
        command = [sys.executable, "-m", __spec__.name, "--measure", *map(str, shape)]
        found = json.loads(subprocess.check_output(command, env=environment, cwd=ROOT))
    print(
        f"{label}: {found['seconds']:.1f} s, in a worker of {found['megabytes']:.0f} MB "
        f"that used {found['processor']:.1f} s of processor with its start"
    )
    for whose, waits in found["waits"].items():
        if waits := sorted(waits):
            median, p95 = waits[len(waits) // 2], waits[int(len(waits) * 0.95)]
            times = f"median {median:.3f} s, p95 {p95:.3f} s, longest {waits[-1]:.3f} s"
            print(f"  {len(waits)} writes to a {whose}: {times}", flush=True)
    return found["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    parser.add_argument("--no-autovacuum", action="store_true", help="leave tables unanalysed")
    parser.add_argument("--sets", type=int, default=10_000, help="and ten times as many")
    parser.add_argument("--measure", type=int, nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
        return
    few, many = (case(options, f"{n:,} sets", n, 2, 1) for n in (options.sets, 10 * options.sets))
    print(f"Ten times the sets take {many / few:.1f} times as long.")
    case(options, "A set of 500 records", 1, 500, 1)
    case(options, "Two records with 100,000 children each", 1, 2, 100_000)


if __name__ == "__main__":
    main()
