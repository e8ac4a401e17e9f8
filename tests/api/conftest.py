import pytest

from crm_merge.api import staleness
from tests.api.tools import EVERYTHING, Api, user_with


@pytest.fixture(autouse=True)
def _no_previews():
    staleness.outlines.clear()


@pytest.fixture
def ana(db):
    return user_with(*EVERYTHING, name="ana", tenants=["north"])


@pytest.fixture
def api(ana, broker):
    return Api(ana)
