"""Sets merged per second, beside three other Django libraries on their own workload.

uv run --with django-extensions --with django-super-deduper --with django-adminactions \\
    python -m tests.benchmarks.merge_speed [--postgres] [--sets 1000] [--repeat 3] [--case merged]

The workload and the other libraries' drivers are ../shared/benchmarks/merge_peers.py. In each case,
the other libraries' models have the same receivers as ours, in tables of their own.
"""

import argparse
import contextlib
import importlib.util
import os
import statistics
import sys
import time
from collections import Counter
from typing import NamedTuple

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.models import signals

from tests.services import SHARED, Postgres

UNDO_TARGET = 3
OURS = "django-crm-merge"
CALLS = Counter()


class Case(NamedTuple):
    title: str
    #: How many of the four models have receivers, from the merged one on.
    hooked: int
    #: How many times as fast as the fastest other library.
    target: float


CASES = {
    "bulk": Case("Without receivers", 0, 20),
    "merged": Case("With receivers on the merged model", 1, 5),
    "every": Case("With receivers on every model", 4, 2.5),
}


def load_workload(label):
    spec = importlib.util.spec_from_file_location(label, SHARED / "benchmarks" / "merge_peers.py")
    module = sys.modules[label] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.Bench.label = label
    return module


def contents(tables):
    return [list(table.objects.order_by("pk").values()) for table in tables]


def measure_ours(workload, tables, count, hooked):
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

    CALLS.clear()
    with connection.execute_wrapper(tally):
        start = time.perf_counter()
        run = actions.merge_many(tables[0], sets, rules=one_by_one)
        merging = time.perf_counter() - start
    if contents(tables) != wanted:
        raise SystemExit("The merge left wrong rows.")
    for table, old, new in zip(tables[:hooked], before, wanted, strict=False):
        moved = sum(a != b for a, b in zip(old, new, strict=False))
        expected = count if table is tables[0] else moved, len(old) - len(new)
        if (CALLS[signals.post_save, table], CALLS[signals.post_delete, table]) != expected:
            raise SystemExit("A receiver did not run once for each row.")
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


def listen(signal, sender, **_):
    CALLS[signal, sender] += 1


def contenders(case, peers, own):
    """Return, by library, a function that measures it on a number of sets."""
    import crm_merge

    theirs, ours = peers.define_models(), own.define_models()
    crm_merge.register(ours[0])
    for table in (*theirs[: case.hooked], *ours[: case.hooked]):
        signals.post_save.connect(listen, table)
        signals.post_delete.connect(listen, table)

    def peer(name):
        def measure(count):
            rate, queries = peers.measure(name, theirs, count)
            return rate, None, queries

        return measure

    measures = {name: peer(name) for name in peers.PEERS}
    return measures | {OURS: lambda count: measure_ours(own, ours, count, case.hooked)}


def run_case(case, measures, count, repeat):
    """Print the case's figures, and return whether it meets its targets."""
    for measure in measures.values():
        measure(5)
    results = {name: [measure(count)] for name, measure in measures.items()}

    def median(name, at=0):
        return statistics.median(result[at] for result in results[name])

    peers = [name for name in measures if name != OURS]
    for _ in range(repeat - 1):
        # The others take nearly all the time, so only the fastest so far runs again.
        for name in (max(peers, key=median), OURS):
            results[name].append(measures[name](count))
    fastest, undo = max(map(median, peers)), median(OURS) / median(OURS, 1)
    print(f"{case.title}: the target is {case.target}x")
    for name in results:
        line = f"  {name:21} {median(name):7.1f} sets/s {median(name) / fastest:5.1f}x"
        line += f" {median(name, 2):6.2f} queries/set"
        print(f"{line}  undo takes {undo:.2f}x as long" if name == OURS else line, flush=True)
    return median(OURS) >= case.target * fastest and undo <= UNDO_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--case", choices=CASES, action="append", help="the default is all")
    options = parser.parse_args()
    if not SHARED.is_dir():
        raise SystemExit("This benchmark needs the workload in ../shared.")
    pairs = {
        name: [load_workload(f"{name}_{side}") for side in ("peers", "ours")]
        for name in options.case or CASES
    }
    workloads = [workload for pair in pairs.values() for workload in pair]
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
        measures = {name: contenders(CASES[name], *pair) for name, pair in pairs.items()}
        print(f"{connection.vendor}, {options.sets} sets, median of {options.repeat}")
        met = {n: run_case(CASES[n], measures[n], options.sets, options.repeat) for n in measures}
        if missed := [name for name in met if not met[name]]:
            raise SystemExit(f"Missed, or undo took over {UNDO_TARGET}x: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
