import pytest
from django.test import Client

from tests.host.tools import PERMISSIONS, make_user
from tests.views.tools import Page, url


@pytest.fixture
def ana(db):
    return make_user("ana", *PERMISSIONS, tenants=["north"])


@pytest.fixture
def visit(ana):
    """Open a page by its route's name, as a user with every permission unless another is given."""

    def visit(name, *targets, user=ana, **query):
        client = Client()
        client.force_login(user)
        return Page.get(client, url(name, *targets, **query))

    return visit
