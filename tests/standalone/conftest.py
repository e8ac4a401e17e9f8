import shutil

import pytest

from tests.standalone.project import manage


@pytest.fixture(scope="session")
def _migrated_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated")
    manage(folder, "migrate").check_returncode()
    return folder / "data"


@pytest.fixture
def migrate(_migrated_once):
    """Give a folder the data that `migrate` leaves, which is quicker to copy than to make again."""
    return lambda folder: shutil.copytree(_migrated_once, folder / "data", dirs_exist_ok=True)
