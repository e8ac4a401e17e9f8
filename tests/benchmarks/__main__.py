"""Every benchmark, one after another. It takes about an hour, and wants an idle machine.

uv run python -m tests.benchmarks [--data FOLDER] [NAME ...]

It exits with 1 if any of them missed a target or failed.
"""

import argparse
import subprocess
import sys
import tempfile

from tests.services import ROOT

FAKER = ["faker==40.83.0"]
PEERS = ["django-extensions", "django-super-deduper", "django-adminactions"]
SPLINK = ["splink==5.0.0", "duckdb==2.0.1", "pandas", "pyarrow", *FAKER]

#: Each run: its module, its arguments, and the packages that only it needs.
RUNS = [
    ("survivorship", [], []),
    ("merge_speed", [], PEERS),
    ("merge_speed", ["--postgres"], PEERS),
    ("transforms", [], []),
    ("pages", [], []),
    ("rule_editor", [], []),
    ("accuracy", [], FAKER),
    ("whole_org", [], []),
    ("scan", [], SPLINK),
    ("scan", ["--postgres"], SPLINK),
    ("scan", ["--workers"], FAKER),
    ("imports", [], FAKER),
    ("imports", ["--postgres", "--small-only"], FAKER),
    ("exports", [], []),
    ("scale", ["--no-autovacuum"], []),
    ("scale", ["--sqlite"], []),
]


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=folder, help="keep synthetic files here between runs")
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these")
    options = parser.parse_args()
    if unknown := set(options.names) - {name for name, _, _ in RUNS}:
        parser.error(f"There is no benchmark {', '.join(sorted(unknown))}.")
    missed = []
    for name, arguments, packages in RUNS:
        if name in (options.names or [name]):
            print(f"\n== {(title := ' '.join([name, *arguments]))}", flush=True)
            data = ["--data", options.data] if FAKER[0] in packages else []
            command = ["uv", "run", *(f"--with={package}" for package in packages)]
            command += ["python", "-m", f"tests.benchmarks.{name}", *arguments, *data]
            if subprocess.run(command, cwd=ROOT).returncode:
                missed.append(title)
    return f"\nMissed or failed: {'; '.join(missed)}." if missed else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(scratch))
