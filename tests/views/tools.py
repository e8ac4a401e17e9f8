"""Using the pages as a browser without JavaScript would."""

from bs4 import BeautifulSoup
from django.urls import reverse

from crm_merge import actions
from crm_merge.contacts.models import Contact


def url(name, *targets, **query):
    return reverse(f"crm_merge:{name}", args=[t.pk for t in targets], query=query)


def set_of(model, *rows, **changes):
    """A set of new records, and then the records."""
    records = [model._default_manager.create(**row) for row in rows]
    made = actions.create_set(records)
    type(made).objects.filter(pk=made.pk).update(**changes)
    made.refresh_from_db()
    return made, *records


def pair(first_name="Ada", **changes):
    """Two contacts that differ in their job title."""
    same = {"first_name": first_name, "last_name": "Quill"}
    return set_of(Contact, same | {"title": "Buyer"}, same | {"title": "Director"}, **changes)


def words(element):
    return " ".join(element.get_text().split())


class Page:
    """A response, whose links can be followed and whose forms can be sent."""

    def __init__(self, client, response):
        self.client, self.status, self.html = client, response.status_code, response.text
        self.url = response.wsgi_request.get_full_path()
        self.soup = BeautifulSoup(self.html, "html.parser")
        self.text = words(self.soup.main)

    @classmethod
    def get(cls, client, address):
        return cls(client, client.get(address, follow=True))

    def all(self, selector):
        return [words(element) for element in self.soup.select(selector)]

    def row(self, label):
        return next(
            r for r in self.soup.select("tr[data-field]") if r.th.contents[0].strip() == label
        )

    def result(self, label):
        return words(self.row(label).select_one(".final"))

    def follow(self, label):
        link = next(a for a in self.soup.select("main a") if words(a).startswith(label))
        return Page.get(self.client, link["href"])

    def button(self, label, within=None):
        buttons = (within or self.soup.main).select("button")
        return next(b for b in buttons if b.get("aria-label", words(b)).startswith(label))

    def press(self, label, within=None, **fields):
        button = self.button(label, within)
        assert not button.has_attr("disabled")
        form = self.soup.find(id=button["form"]) if button.has_attr("form") else None
        form = form or button.find_parent("form")
        data = {}
        for field in [*form.select("input[type=hidden]"), button]:
            if field.has_attr("name"):
                data.setdefault(field["name"], []).append(field.get("value", ""))
        response = self.client.post(form.get("action", self.url), data | fields, follow=True)
        return Page(self.client, response)

    def pick(self, label, value):
        return self.press(value, self.row(label))

    def type(self, label, value):
        return self.press(f"Edit {label}", self.row(label)).press("Use this", typed=value)
