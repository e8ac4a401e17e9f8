"""Customers to merge. A test module imports the fixtures that it uses."""

import pytest

from tests.host.models import CALLS, Customer


@pytest.fixture(autouse=True)
def _database(db):
    CALLS.clear()


@pytest.fixture
def a():
    return Customer.objects.create(name="Ann")


@pytest.fixture
def b(a):
    return Customer.objects.create(name="Annie")


@pytest.fixture
def c(b):
    return Customer.objects.create(name="Cy")
