"""Running the standalone project as a user would, in processes that can be measured."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.services import SHARED, Postgres

ROOT = Path(__file__).parents[2]
DATA = SHARED / "matching"


@dataclass(frozen=True)
class Measured:
    seconds: float
    processor_seconds: float
    megabytes: float
    failed: bool

    def __str__(self):
        return (
            f"{self.seconds:.1f} s ({self.processor_seconds:.1f} s of processor), "
            f"{self.megabytes:,.0f} MB"
        )


def python(*arguments, env=None, quiet=True, check=True):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=env,
        stdout=subprocess.DEVNULL if quiet else None,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status and check:
        sys.exit(f"Failed: python {' '.join(map(str, arguments))}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds = time.perf_counter() - start
    return Measured(seconds, usage.ru_utime + usage.ru_stime, megabytes, bool(status))


class Project:
    """A migrated, empty project: on SQLite in `folder`, or on the database at `url`."""

    def __init__(self, folder, url=""):
        self.env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "crm_merge.standalone.settings",
            "CRM_MERGE_DATA": str(folder),
            "DATABASE_URL": url,
            "CELERY_BROKER_URL": "",
            "PYTHONDONTWRITEBYTECODE": "",
        }
        python("manage.py", "migrate", env=self.env)

    def dedupe(self, *arguments):
        return python("manage.py", "dedupe", *arguments, env=self.env)


@contextmanager
def empty_project(postgres):
    with ExitStack() as stack:
        url = stack.enter_context(Postgres(durable=True)).url if postgres else ""
        yield Project(stack.enter_context(tempfile.TemporaryDirectory()), url)


def show(name, measured):
    print(f"{name}: {measured}", flush=True)
    return measured


def synthetic(folder, rows, seed):
    """The CSV of synthetic contacts, made unless `folder` has it. Its labels lie beside it."""
    stem = Path(folder) / f"synthetic_{rows}_seed_{seed}"
    if not stem.with_suffix(".truth.csv").exists():
        python(DATA / "synthesize.py", rows, "--seed", seed, "--out", stem)
    return stem.with_suffix(".csv")
