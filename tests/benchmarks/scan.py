"""How long a scan of synthetic contacts takes: beside Splink, and with one worker against two.

uv run --with splink==5.0.0 --with duckdb==2.0.1 --with pandas --with pyarrow \\
    --with faker==40.83.0 python -m tests.benchmarks.scan [--postgres | --workers]

Each scan is the first of its table, and is timed until all sets and match keys are stored. With
--workers, Celery scans a large table on PostgreSQL, against which single records and a list are
then checked.
"""

import argparse
import os
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import psycopg

from tests.benchmarks.accuracy import Tally, read
from tests.benchmarks.standalone import DATA, empty_project, python, show, synthetic
from tests.services import Redis, Worker

SMALL, LARGE = 100_000, 1_000_000
LEAST_SPEED_UP, LEAST_F1 = {"SQLite": 5, "PostgreSQL": 3.5}, 0.935
LEAST_GAIN_OF_A_SECOND_WORKER, MOST_MEGABYTES = 1.4, 500
MEMBERS = """
    SELECT found.id, found.confidence, found.score, contact.external_id FROM crm_merge_member member
    JOIN crm_merge_duplicateset found ON found.id = member.duplicate_set_id
    JOIN contacts_contact contact ON contact.id = CAST(member.key AS bigint) WHERE member.live"""


@contextmanager
def loaded(contacts, postgres):
    with empty_project(postgres) as project:
        python("-m", "tests.benchmarks.load_contacts", contacts, env=project.env)
        yield project


def connect(project):
    if url := project.env["DATABASE_URL"]:
        return psycopg.connect(url, autocommit=True)
    return closing(sqlite3.connect(Path(project.env["CRM_MERGE_DATA"]) / "db.sqlite3"))


def found_sets(project, contacts):
    """The F1 of the certain and likely sets, and all the sets without their ids."""
    with connect(project) as database:
        rows = database.execute(MEMBERS).fetchall()
    truth = {row["external_id"]: row["entity"] for row in read(contacts.with_suffix(".truth.csv"))}
    members = [{"set_id": row[0], "confidence": row[1], "external_id": row[3]} for row in rows]
    first = {row[0]: row[3] for row in sorted(rows, key=lambda row: row[3], reverse=True)}
    sets = {(first[row[0]], *row[1:]) for row in rows}
    return Tally(truth, members, ("certain", "likely")).f1, sets


def against_splink(contacts, postgres, folder):
    peer = python(DATA / "splink_baseline.py", contacts, "--out", Path(folder) / "splink.csv")
    show(f"Splink, {SMALL:,}", peer)
    times = []
    for attempt in range(3):
        with loaded(contacts, postgres) as project:
            times.append(show(f"Scan, {SMALL:,}", project.dedupe("scan")).seconds)
            if attempt == 2:
                f1, _sets = found_sets(project, contacts)
                show("  again", project.dedupe("scan"))
                show("  again, incremental", project.dedupe("scan", "--incremental"))
    speed_up = peer.seconds / median(times)
    least = LEAST_SPEED_UP["PostgreSQL" if postgres else "SQLite"]
    print(f"The median is {speed_up:.1f} times as fast as Splink (target: at least {least})")
    print(f"F1 {f1:.4f} (target: at least {LEAST_F1})", flush=True)
    return speed_up >= least and f1 >= LEAST_F1


def scan_in_workers(project, count):
    """Return the seconds, and the largest worker's megabytes. Print the time in each phase."""
    with ExitStack() as stack:
        url = stack.enter_context(Redis()).url
        env = project.env | {"CELERY_BROKER_URL": url}
        workers = [stack.enter_context(Worker(environment=env)) for _ in range(count)]
        database, busy, most_stored = stack.enter_context(connect(project)), Counter(), 0
        python("manage.py", "dedupe", "scan", "--background", env=env)
        state, looked = "queued", time.perf_counter()
        while state in ("queued", "running"):
            time.sleep(0.2)
            passed, looked = time.perf_counter() - looked, time.perf_counter()
            claimed = "SELECT phase FROM crm_merge_scanpart WHERE lease <> ''"
            busy.update({p: n * passed for (p,), n in Counter(database.execute(claimed)).items()})
            state, seconds, stored = database.execute(
                "SELECT state, extract(epoch FROM finished_at - created_at)::float,"
                " pg_total_relation_size('crm_merge_scanpiece') FROM crm_merge_scan"
            ).fetchone()
            most_stored = max(most_stored, stored)
        if state != "done":
            sys.exit(f"The scan failed.\n{workers[0].log}")
        megabytes = max(map(peak_megabytes, workers))
    print(f"{count} worker(s), {LARGE:,}: {seconds:.0f} s, each at most {megabytes:,.0f} MB")
    print("  " + ", ".join(f"{phase} {spent:.0f} s" for phase, spent in busy.items()))
    print(f"  the table of pieces grew to {most_stored / 2**20:,.0f} MB", flush=True)
    return seconds, megabytes


def peak_megabytes(worker):
    worker.process.terminate()
    _, _, usage = os.wait4(worker.process.pid, 0)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def two_workers_against_one(contacts, others):
    with loaded(contacts, postgres=True) as project:
        alone, alone_megabytes = scan_in_workers(project, 1)
        # A worker's peak memory would start at that of this process, so the sets are read last.
        with loaded(contacts, postgres=True) as second:
            shared, megabytes = scan_in_workers(second, 2)
            show("  again, incremental, by the command", second.dedupe("scan", "--incremental"))
            with connect(second) as database:
                database.execute("VACUUM ANALYZE")  # Autovacuum would do it during the checks.
            checks = [
                python("-m", *command, env=second.env, quiet=False, check=False)
                for command in (
                    ["tests.benchmarks.check_on_save"],
                    ["tests.benchmarks.list_check", others],
                )
            ]
            f1, sets = found_sets(second, contacts)
        same = sets == found_sets(project, contacts)[1]
    gain = alone / shared
    print(f"Two are {gain:.2f} times as fast (target: at least {LEAST_GAIN_OF_A_SECOND_WORKER})")
    print(f"F1 {f1:.4f}. The sets are {'the same' if same else 'DIFFERENT'}.")
    small = max(alone_megabytes, megabytes) < MOST_MEGABYTES
    checked = not any(check.failed for check in checks)
    return same and small and gain >= LEAST_GAIN_OF_A_SECOND_WORKER and checked


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    parser.add_argument("--data", default=folder, help="keep synthetic files here between runs")
    parser.add_argument("--workers", action="store_true", help="the large table, on PostgreSQL")
    options = parser.parse_args()
    if options.workers:
        others = synthetic(options.data, 5000, seed=4)
        return not two_workers_against_one(synthetic(options.data, LARGE, seed=3), others)
    return not against_splink(synthetic(options.data, SMALL, seed=2), options.postgres, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(scratch))
