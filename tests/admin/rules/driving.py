"""Using the rule pages as a browser without scripts would."""

from bs4 import BeautifulSoup
from django.urls import reverse

from crm_merge.models import RuleSet
from tests.host.models import Account, Tenant
from tests.runs.tools import store


def url(name, *args):
    return reverse(f"admin:crm_merge_{name}", args=args)


def new_url(model, start="in_force"):
    return f"{url('ruleset_add')}?model={model._meta.label}&start={start}"


def soup_of(response):
    assert response.status_code == 200
    return BeautifulSoup(response.content, "html.parser")


def words(element):
    return " ".join(element.get_text(" ").split())


def table_of(element):
    return [[words(cell) for cell in row.select("th, td")] for row in element.select("tbody tr")]


def saved():
    return RuleSet.objects.get().latest_version().document


def account_pair(*extras, tenant="north"):
    """A certain set of accounts with these custom fields."""
    tenant = Tenant.objects.get_or_create(name=tenant)[0]
    accounts = [Account.objects.create(tenant=tenant, name="Quill", extra=e) for e in extras]
    return store(Account, [accounts])[0]


class Editor:
    """It can press only buttons, fill only fields and choose only options that the page has."""

    def __init__(self, client, where):
        self.client = client
        self.url = url("ruleset_change", where.pk) if isinstance(where, RuleSet) else where
        self._show(client.get(self.url))

    def _show(self, response):
        self.response, self.soup, self.values = response, soup_of(response), {}
        for control in self.soup.select("#editor :is(input, select, textarea)"):
            if control.name == "select":
                option = control.select_one("[selected]") or control.select_one("option")
                self.values[control["name"]] = option["value"]
            elif control.name == "textarea":
                self.values[control["name"]] = control.get_text().replace("\n", "\r\n")
            elif control["type"] != "checkbox" or control.has_attr("checked"):
                self.values[control["name"]] = control.get(
                    "value", "on" * control.has_attr("checked")
                )

    def fill(self, name, value):
        control = self.soup.select_one("#editor").find(attrs={"name": name})
        assert control is not None, f"The page has no {name}."
        assert control.name != "select" or value in self.options(name)
        self.values[name] = control.get("value", "on") if value is True else value
        if value is False:
            del self.values[name]
        return self.press("")

    def press(self, command):
        assert command in self.buttons, f"The page has no button {command}."
        response = self.client.post(self.url, self.values | {"do": command}, follow=True)
        if response.redirect_chain:
            self.url = response.redirect_chain[-1][0]
        self._show(response)
        return self

    @property
    def buttons(self):
        return [button["value"] for button in self.soup.select("#editor button")]

    def options(self, name):
        return [option["value"] for option in self.soup.select(f"[name={name}] option")]

    def text(self, selector):
        return " ".join(words(element) for element in self.soup.select(selector))
