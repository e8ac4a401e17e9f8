"""One pass through the whole product, to repeat on each unusual database set-up."""

import io

from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from crm_merge import actions, signals
from crm_merge.contacts.models import Contact
from crm_merge.models import DuplicateSet, Merge, Run
from tests.host.models import Account, Customer, Label, Note, Tenant
from tests.host.tools import PERMISSIONS, dump, make_user, receiving
from tests.views.tools import Page, url

FILE = b"Id,First Name,Last Name,Email\n" + b"".join(
    b"%d,Mira,Holt,mira@example.com\n" % number for number in range(2)
)


def log_in(client):
    client.force_login(user := make_user("ana", *PERMISSIONS, tenants=["north"], is_staff=True))
    User.objects.update(is_superuser=True)
    return user


def fetch(client, address):
    response = client.get(address, follow=True)
    assert response.status_code == 200, address
    return response.getvalue().decode()


def dedupe(*arguments):
    call_command("dedupe", *map(str, arguments), stdout=(output := io.StringIO()))
    return output.getvalue()


def take_journey(client, folder):
    """Needs `log_in`, and Celery in eager mode."""
    import_merge_and_export_contacts(client, folder)
    review_accounts(client)
    merge_customers_with_host_code(client)


def import_merge_and_export_contacts(client, folder):
    sent = client.post(url("import"), {"file": SimpleUploadedFile("a.csv", FILE)}, follow=True)
    Page(client, sent).press("Import the contacts")
    assert (Contact.objects.count(), DuplicateSet.objects.count()) == (2, 1)

    def export(what):
        dedupe("--model=contacts.Contact", "export", what, "--out", folder / f"{what}.csv")
        return (folder / f"{what}.csv").read_text()

    assert "Mira" in export("sets")
    dedupe("--model=contacts.Contact", "merge", "--all", "--confidence=possible")
    assert len(export("contacts").splitlines()) == len(export("merges").splitlines()) == 2
    assert len(export("removals").splitlines()) == 2


def review_accounts(client):
    """They have a scope, `visible_to`, and a link to validate."""
    tenant = Tenant.objects.create(name="north")
    same = {"tenant": tenant, "name": "Quill Paper", "email": "desk@quill.example"}
    accounts = [Account.objects.create(**same) for _ in range(2)]
    before = dump()
    found = actions.create_set(accounts)
    assert "Quill Paper" in fetch(client, url("sets", model="host.account", q="quill"))
    assert "Quill Paper" in fetch(client, f"/dedupe/api/sets/{found.pk}/")

    Page.get(client, url("set", found)).press("Merge and next")
    merge = Merge.objects.latest("pk")
    assert Account.objects.using("default").count() == 1
    assert "Quill Paper" in fetch(client, url("history", model="host.account"))

    undone = client.post(f"/dedupe/api/merges/{merge.pk}/undo/", content_type="application/json")
    assert undone.status_code == 200
    assert dump() == before


def merge_customers_with_host_code(client):
    label, seen = Label.objects.create(), []
    for name in ("Ida Brandt", "Ida Brandt", "Omar Reyes", "Omar Reyes"):
        phone = f"+1 202 555 01{ord(name[0])}"
        Note.objects.create(customer=Customer.objects.create(name=name, phone=phone, label=label))
    before = dump()

    def count_notes(plan, **_):
        seen.append(Customer.objects.get(pk=plan.survivor).notes.count())

    assert actions.start_scan(Customer)
    with receiving(signals.post_merge, count_notes, Customer):
        options = {"confidence": "possible", "merge": "on"}
        client.post(url("start_run", model="host.customer"), options)
    run = Run.objects.latest("pk")
    assert (run.state, run.merged, seen) == ("done", 2, [2, 2])
    assert len(fetch(client, url("run_report", run)).splitlines()) == 3
    for address in (
        *(url("overview", model="host.customer"), url("run", run), url("runs")),
        "/admin/crm_merge/ruleset/add/?model=host.Customer&start=in_force",
        "/admin/crm_merge/matchsetup/host.customer/",
        "/admin/contacts/contact/",
    ):
        fetch(client, address)

    client.post(url("undo_run", run))
    assert dump() == before
