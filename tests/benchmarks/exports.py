"""Time and peak memory of each export, at two sizes of a synthetic file.

uv run python -m tests.benchmarks.exports [--rows 50000] [--postgres]

Two in five rows are in a set of two. Each export is timed from the start of its process to its end.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.standalone import empty_project

TIMES, MOST_GROWTH = 5, 1.25
BEFORE_MERGING = ["contacts.csv", "contacts.xlsx", "sets.csv"]
AFTER_MERGING = ["merges.csv", "changes.csv", "as-imported.csv"]


def write_contacts(path, count):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "set_id", "first_name", "last_name", "email", "company", "Tier"])
        for n in range(count):
            set_id, company = n // 5 if n % 5 < 2 else "", f"Firm {n}" if n % 5 else ""
            writer.writerow(
                [f"c{n}", set_id, "Ann", f"N{n // 5}", f"{n}@example.com", company, "A"]
            )


def measure(count, postgres):
    with tempfile.TemporaryDirectory() as scratch, empty_project(postgres) as project:
        folder = Path(scratch)
        write_contacts(folder / "crm.csv", count)
        project.dedupe("import", folder / "crm.csv")
        peaks = {}
        for name in BEFORE_MERGING + AFTER_MERGING:
            if name == AFTER_MERGING[0]:
                project.dedupe("merge", "--all")
            measured = project.dedupe("export", Path(name).stem, "--out", folder / name)
            print(f"{count:,} rows, {name}: {measured}", flush=True)
            peaks[name] = measured.megabytes
        return peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    options = parser.parse_args()
    small, large = (measure(n, options.postgres) for n in (options.rows // TIMES, options.rows))
    growth = max(large[name] / small[name] for name in small)
    print(
        f"{TIMES} times the rows take at most {growth:.2f} times the memory (most: {MOST_GROWTH})"
    )
    return growth > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
