"""Commands succeed, or end in a sentence and a non-zero exit: never in a traceback."""

import socket
from subprocess import PIPE, Popen

import pytest

from tests.services import free_port
from tests.standalone.project import MANAGE, environment, manage


def assert_fails_with(result, sentence):
    assert result.returncode != 0
    assert sentence in result.stderr
    assert "Traceback" not in result.stderr


def test_a_fresh_data_folder_needs_migrate_and_then_takes_an_import(tmp_path):
    (tmp_path / "Zoë.csv").write_text("first_name\nZoë\n", encoding="utf-8")
    assert_fails_with(manage(tmp_path, "dedupe", "import", "Zoë.csv"), "Run the migrate command")

    manage(tmp_path, "migrate")
    result = manage(tmp_path, "dedupe", "import", "Zoë.csv", PYTHONIOENCODING="ascii")

    assert (result.returncode, result.stderr) == (0, "")
    assert "Imported 1 contact " in result.stdout
    assert (tmp_path / "data" / "db.sqlite3").exists()


def test_an_export_whose_reader_goes_away_ends_in_a_sentence(tmp_path, migrate):
    migrate(tmp_path)
    (tmp_path / "many.csv").write_text("first_name\n" + "Ann\n" * 2000)
    manage(tmp_path, "dedupe", "import", "many.csv")
    command = [*MANAGE, "dedupe", "export", "contacts", "--out=-"]

    with Popen(command, cwd=tmp_path, env=environment(), stdout=PIPE, stderr=PIPE) as export:
        export.stdout.close()

        assert export.stderr.read() == b"CommandError: Broken pipe.\n"


def test_an_unreachable_database_is_named(tmp_path):
    url = f"postgres://nobody@127.0.0.1:{free_port()}/none"

    result = manage(tmp_path, "dedupe", "merge", "--all", DATABASE_URL=url)

    assert_fails_with(result, "Cannot connect to the database")


def test_a_data_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "data").touch()

    assert_fails_with(manage(tmp_path, "demo", "--port=0"), "Set CRM_MERGE_DATA")


def test_the_demo_names_a_busy_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        assert_fails_with(manage(tmp_path, "demo", "--port", port), f"Cannot listen on port {port}")


@pytest.mark.parametrize(
    ("name", "sentence"), [("gone.csv", "There is no file gone.csv"), ("bad.csv", "Row 2")]
)
def test_the_demo_says_what_is_wrong_with_its_file(tmp_path, migrate, name, sentence):
    migrate(tmp_path)
    (tmp_path / "bad.csv").write_text('first_name,last_name\nAnn,"Lee\n')

    assert_fails_with(manage(tmp_path, "demo", name, "--port=0"), sentence)
