"""Runs the cases of `project/`, a host with popular libraries, in a process of its own.

django-cleanup hooks every model, so it cannot share the main suite's. To run some of them:

    pytest -o addopts= --noconftest --ds tests.libraries.project.settings \\
        tests/libraries/project/check_trees.py
"""

import os
import subprocess
import sys

import pytest

from tests.services import ROOT


@pytest.mark.database
def test_a_host_with_popular_libraries(request):
    # PostgreSQL's run repeats only the cases that write the most varied SQL.
    repeated = "check_database or a_run_of_merges or subclass_follow or several_countries"
    done = subprocess.run(
        [
            *(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-o", "addopts="),
            *("-p", "tests.large_frame", "-p", "no:schemathesis", "-p", "no:hypothesispytest"),
            *("-o", "python_files=check_*.py", "--ds", "tests.libraries.project.settings"),
            *(("-k", repeated) if request.config.getoption("--postgres") else ()),
            *("--noconftest", "tests/libraries/project"),
        ],
        cwd=ROOT,
        env={name: value for name, value in os.environ.items() if "PYTEST" not in name},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
