import pytest

from crm_merge import CustomField, actions
from tests.admin.rules.driving import Editor
from tests.host import apps
from tests.host.models import Customer
from tests.host.tools import make_user


@pytest.fixture
def admin(db, client):
    """Staff who may configure, and nothing else. `client` is logged in as them."""
    user = make_user("ana", "configure", tenants=["north"], is_staff=True)
    client.force_login(user)
    return user


@pytest.fixture
def meaningful(monkeypatch):
    """Accounts get a custom field of each role."""
    kinds = {
        **dict.fromkeys(("do_not_email", "newsletter", "is_partner"), "boolean"),
        **dict.fromkeys(("street", "city", "postal_code", "api_token", "currency"), "text"),
        **dict.fromkeys(("amount", "discount"), "decimal"),
    }
    described = [CustomField(name=name, type=kind) for name, kind in kinds.items()]
    described.append(CustomField(name="may_sign", type="boolean", role="privilege"))
    described.append(CustomField(name="seats", type="integer", rule={"strategy": "sum"}))
    monkeypatch.setattr(apps, "ACCOUNT_FIELDS", described)


@pytest.fixture
def edit(admin, client):
    """Call with a document to store it and open the editor on it."""

    def edit(document, model=Customer):
        return Editor(client, actions.save_rules(model, document, name="House"))

    return edit
