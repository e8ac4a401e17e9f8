"""The suite's options and markers. A plugin, because `--postgres` must act before Django loads."""

import os

import pytest

from tests.services import SHARED, Postgres, Unavailable

#: The server that the suite is on, for the tests that restart it.
POSTGRES = pytest.StashKey[Postgres]()

MARKERS = {
    "postgres": "needs the suite to be on PostgreSQL (--postgres)",
    "sqlite": "needs the suite to be on SQLite",
    "front": "is about a page or route, not its queries, so .ci/run does not repeat it",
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


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run on a throw-away PostgreSQL")
    parser.addoption("--no-skips", action="store_true", help="fail tests instead of skipping them")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    os.environ.pop("CRM_MERGE_TEST_DATABASE_URL", None)
    # Tests start many processes, and each would otherwise compile Django anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if early_config.known_args_namespace.postgres:
        try:
            server = Postgres()
        except Unavailable as error:
            raise pytest.UsageError(str(error)) from None
        early_config.add_cleanup(server.close)
        early_config.stash[POSTGRES] = server
        os.environ["CRM_MERGE_TEST_DATABASE_URL"] = server.start().url


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_itemcollected(item):
    for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARKER_OF_FIXTURE[fixture])
    if item.get_closest_marker("django_db"):
        item.add_marker("database")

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
