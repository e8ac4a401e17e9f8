"""Patients to merge. A test module imports the fixtures that it uses."""

import pytest

from tests.host.topics.journal import Patient


@pytest.fixture(autouse=True)
def _database(db):
    pass


@pytest.fixture
def a():
    return Patient.objects.create(name="Ann Lee")


@pytest.fixture
def b(a):
    return Patient.objects.create(name="Annie Lee", title="Chair", do_not_email=True)
