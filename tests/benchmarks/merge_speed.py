"""Sets merged per second, beside three other Django libraries on their own workload.

uv run --with django-extensions --with django-super-deduper --with django-adminactions \\
    python -m tests.benchmarks.merge_speed [--postgres] [--sets 1000] [--repeat 3]

The workload and the other libraries' drivers are ../shared/benchmarks/merge_peers.py. Each
contender has tables of its own, so that none pays for another's receivers.
"""

import argparse
import contextlib
import importlib.util
import os
import statistics
import sys
import time

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.models import signals

from tests.services import SHARED, Postgres

TARGET = 14
UNDO_TARGET = 3


def load_workload(label):
    spec = importlib.util.spec_from_file_location(label, SHARED / "benchmarks" / "merge_peers.py")
    module = sys.modules[label] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.Bench.label = label
    return module


def contents(tables):
    return [list(table.objects.order_by("pk").values()) for table in tables]


def measure_ours(workload, tables, count):
    """Sets per second merged and undone, and queries per merged set. Both are checked."""
    from crm_merge import actions
    from crm_merge.models import Merge, Separation

    sets, wanted = workload.populate(tables, count)
    before, queries = contents(tables), []
    # As the others do. By default, a name and an address would each come from one record.
    fill = {"fields": list(workload.BLANK), "strategy": "fill_if_empty", "together": False}
    one_by_one = {"rules": [fill]}

    def tally(execute, *arguments):
        queries.append(1)
        return execute(*arguments)

    with connection.execute_wrapper(tally):
        start = time.perf_counter()
        run = actions.merge_many(tables[0], sets, rules=one_by_one)
        merging = time.perf_counter() - start
    if contents(tables) != wanted:
        raise SystemExit("The merge left wrong rows.")
    start = time.perf_counter()
    actions.undo(run)
    undoing = time.perf_counter() - start
    if contents(tables) != before:
        raise SystemExit("The undo left wrong rows.")
    with connection.schema_editor() as editor:
        for table in reversed(tables):
            editor.delete_model(table)
    Merge.objects.all().delete()
    Separation.objects.all().delete()
    return count / merging, count / undoing, len(queries) / count


def listen(**_):
    """Any receiver sends a model's rows through save() and delete()."""


def contenders(workloads):
    import crm_merge

    peers, bulk, hooked = workloads
    theirs, ours, ours_hooked = (workload.define_models() for workload in workloads)
    for tables in (ours, ours_hooked):
        crm_merge.register(tables[0])
    for table in ours_hooked:
        signals.post_save.connect(listen, table)
        signals.post_delete.connect(listen, table)

    def peer(name):
        def measure(count):
            rate, queries = peers.measure(name, theirs, count)
            return rate, None, queries

        return measure

    return {name: peer(name) for name in peers.PEERS} | {
        "crm_merge": lambda count: measure_ours(bulk, ours, count),
        "crm_merge through save()": lambda count: measure_ours(hooked, ours_hooked, count),
    }


def report(rounds, peers):
    def median(name, at):
        return statistics.median(results[name][at] for results in rounds)

    fastest = max(median(name, 0) for name in peers)
    for name in rounds[0]:
        rate = median(name, 0)
        line = f"{name:25} {rate:7.1f} sets/s {rate / fastest:5.1f}x"
        line += f" {median(name, 2):6.2f} queries/set"
        print(
            line if name in peers else f"{line}  undo takes {rate / median(name, 1):.2f}x as long"
        )
    ours = median("crm_merge", 0)
    return ours >= TARGET * fastest and ours / median("crm_merge", 1) <= UNDO_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    if not SHARED.is_dir():
        raise SystemExit("This benchmark needs the workload in ../shared.")
    workloads = [load_workload(label) for label in ("peers", "bulk", "hooked")]
    with contextlib.ExitStack() as stack:
        os.environ.pop("DATABASE_URL", None)
        if options.postgres:
            os.environ["DATABASE_URL"] = stack.enter_context(Postgres(durable=True)).url
        apps = ["django.contrib.contenttypes", "django.contrib.auth", "crm_merge"]
        settings.configure(
            DATABASES={"default": stack.enter_context(workloads[0].scratch_database())},
            INSTALLED_APPS=apps + [f"{workload.__name__}.Bench" for workload in workloads],
        )
        django.setup()
        stack.callback(connection.close)
        call_command("migrate", verbosity=0)
        measures = contenders(workloads)
        for measure in measures.values():
            measure(5)
        rounds = [
            {name: measure(options.sets) for name, measure in measures.items()}
            for _ in range(options.repeat)
        ]
        print(f"{connection.vendor}, {options.sets} sets, median of {options.repeat}")
        if not report(rounds, workloads[0].PEERS):
            raise SystemExit(f"Missed: {TARGET}x the fastest, with undo within {UNDO_TARGET}x.")


if __name__ == "__main__":
    main()
