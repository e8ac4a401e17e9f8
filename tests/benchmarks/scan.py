"""How long `dedupe scan` takes on synthetic contacts, beside Splink on the same file.

uv run --with splink==5.0.0 --with duckdb==2.0.1 --with pandas --with pyarrow \\
    --with faker==40.83.0 python -m tests.benchmarks.scan [--postgres] [--data FOLDER]

Each scan is the first of its table, and is timed from the start of the process to its end, with
all sets and match keys stored. With --postgres the check on save is then timed on the large table.
"""

import argparse
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.standalone import DATA, empty_project, python, show, synthetic

SMALL, LARGE = 100_000, 1_000_000
LEAST_SPEED_UP, MOST_GROWTH, MOST_MEGABYTES = 2, 15, 1500


@contextmanager
def loaded(contacts, postgres):
    with empty_project(postgres) as project:
        python("-m", "tests.benchmarks.load_contacts", contacts, env=project.env)
        yield project


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    parser.add_argument("--data", default=folder, help="keep synthetic files here between runs")
    parser.add_argument("--small-only", action="store_true")
    options = parser.parse_args()

    contacts = synthetic(options.data, SMALL, seed=2)
    peer = python(DATA / "splink_baseline.py", contacts, "--out", Path(folder) / "splink.csv")
    show(f"Splink, {SMALL:,}", peer)
    with loaded(contacts, options.postgres) as project:
        small = show(f"Scan, {SMALL:,}", project.dedupe("scan"))
        show("  again", project.dedupe("scan"))
        show("  again, incremental", project.dedupe("scan", "--incremental"))
    speed_up = peer.seconds / small.seconds
    print(f"{speed_up:.1f} times as fast as Splink (target: at least {LEAST_SPEED_UP})", flush=True)
    if options.small_only:
        return speed_up < LEAST_SPEED_UP

    with loaded(synthetic(options.data, LARGE, seed=3), options.postgres) as project:
        large = show(f"Scan, {LARGE:,}", project.dedupe("scan"))
        growth = large.seconds / small.seconds
        print(f"{growth:.1f} times as long (target: at most {MOST_GROWTH})", flush=True)
        show("  again, incremental", project.dedupe("scan", "--incremental"))
        if options.postgres:
            python("-m", "tests.benchmarks.check_on_save", env=project.env, quiet=False)
    return speed_up < LEAST_SPEED_UP or growth > MOST_GROWTH or large.megabytes > MOST_MEGABYTES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(scratch))
