import pytest

from crm_merge import actions
from tests.host.models import Customer
from tests.host.tools import make_user
from tests.rules.driving import Editor


@pytest.fixture
def admin(db, client):
    """Staff who may configure, and nothing else. `client` is logged in as them."""
    user = make_user("ana", "configure", tenants=["north"], is_staff=True)
    client.force_login(user)
    return user


@pytest.fixture
def edit(admin, client):
    """Call with a document to store it and open the editor on it."""

    def edit(document, model=Customer):
        return Editor(client, actions.save_rules(model, document, name="House"))

    return edit
