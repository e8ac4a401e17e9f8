"""Commands succeed, or end in a sentence and a non-zero exit: never in a traceback."""

import socket

import pytest

from tests.services import free_port
from tests.standalone.project import manage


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
    ("name", "sentence"), [("gone.csv", "There is no file gone.csv"), ("bad.csv", "Line 2, column")]
)
def test_the_demo_says_what_is_wrong_with_its_file(tmp_path, name, sentence):
    (tmp_path / "bad.csv").write_text("birthdate\nsoon\n")

    assert_fails_with(manage(tmp_path, "demo", name, "--port=0"), sentence)
