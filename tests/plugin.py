"""The suite's options, markers and workers. A plugin, because it must act before Django loads."""

import gc
import os
import sys

import pytest

from tests.services import ROOT, SHARED, Postgres, Unavailable

pytest_plugins = ["tests.large_frame"]

#: The server that the suite is on, for the tests that restart it.
POSTGRES = pytest.StashKey[Postgres]()

MARKERS = {
    "postgres": "needs the suite to be on PostgreSQL (--postgres)",
    "sqlite": "needs the suite to be on SQLite",
    "sqlite_in_ci": "other tests cover its queries, so .ci/run does not repeat it on PostgreSQL",
    "postgres_in_ci": "PostgreSQL is the stricter, so .ci/run does not repeat it on SQLite",
    "database": "uses the test database (added automatically)",
    "service": "uses Redis or a Celery worker (added automatically)",
    "browser": "uses Chromium (added automatically)",
}
MARKER_OF_FIXTURE = {
    "db": "database",
    "transactional_db": "database",
    "live_server": "database",
    "redis": "service",
    "browser": "browser",
}


def pytest_addoption(parser, pluginmanager):
    parser.addoption("--postgres", action="store_true", help="run on a throw-away PostgreSQL")
    parser.addoption("--no-skips", action="store_true", help="fail tests instead of skipping them")
    # Our dependencies bring these plugins. No test uses them, and they are slow to import.
    for name in ("anyio", "platformdirs", "schemathesis"):
        pluginmanager.set_blocked(name)
    # Tests start many processes, and each would otherwise compile Django anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # NumPy would start a thread for each core in each process.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config, args):
    """Choose the number of workers, and give each its own data folder and database server."""
    options = early_config.known_args_namespace
    os.environ.pop("CRM_MERGE_TEST_DATA", None)
    os.environ.pop("CRM_MERGE_TEST_DATABASE_URL", None)
    if "PYTEST_XDIST_WORKER" not in os.environ and (workers := _number_of_workers(options)):
        args[:0] = [f"--numprocesses={workers}", "--dist=loadgroup", "--no-loadscope-reorder"]
        if options.postgres:
            _or_usage_error(Postgres.find_programs)
    elif options.postgres:
        server = _or_usage_error(Postgres)
        early_config.add_cleanup(server.close)
        early_config.stash[POSTGRES] = server
        os.environ["CRM_MERGE_TEST_DATABASE_URL"] = server.start().url


def _number_of_workers(options):
    """Use every core for the whole suite, and no workers for a part of it, unless -n is given."""
    if options.numprocesses is not None:
        return options.numprocesses
    # Without the cache plugin there is no --lf.
    is_part = options.file_or_dir or options.keyword or getattr(options, "lf", False)
    return 0 if is_part or options.usepdb or options.collectonly else "auto"


def _or_usage_error(function):
    try:
        return function()
    except Unavailable as error:
        raise pytest.UsageError(str(error)) from None


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    # The quickest tests go last, so that the workers finish together.
    items.sort(key=lambda item: item.path.is_relative_to(ROOT / "tests" / "merge_rules"))
    # What has been imported lives to the end, so the garbage collector can pass over it.
    gc.freeze()


def pytest_itemcollected(item):
    for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARKER_OF_FIXTURE[fixture])
    if item.get_closest_marker("django_db"):
        item.add_marker("database")
    # Tests that share a fixture of their module go to one worker, so that it is set up once.
    fixtures = item._fixtureinfo.name2fixturedefs.values()
    if "_migrated_once" in item.fixturenames:
        item.add_marker(pytest.mark.xdist_group("migrated"))
    elif any(definitions[-1].scope == "module" for definitions in fixtures):
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))

    on_postgres = item.config.getoption("--postgres")
    if item.get_closest_marker("postgres") and not on_postgres:
        item.add_marker(pytest.mark.skip(reason="Needs PostgreSQL: run pytest --postgres."))
    if item.get_closest_marker("sqlite") and on_postgres:
        item.add_marker(pytest.mark.skip(reason="Needs SQLite: run pytest without --postgres."))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


def _fail_if_skipped(report, config):
    if config.getoption("--no-skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        # The data sets beside the checkout are the one thing that cannot be installed.
        if SHARED.is_dir() or SHARED.name not in reason:
            report.outcome = "failed"
            report.longrepr = f"--no-skips was given. {reason}"
    return report
