"""Run in a host project's shell: set it up, merge and undo, and follow the links of its pages."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin, urlsplit

from bs4 import BeautifulSoup
from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

from crm_merge import actions, links
from crm_merge.jobs import dispatch
from crm_merge.models import DuplicateSet, Merge

Customer, Order = apps.get_model("sales.Customer"), apps.get_model("sales.Order")
User = get_user_model()
settings.ALLOWED_HOSTS = ["testserver"]
client, opened = Client(), set()


def follow_links():
    """Open one page of each kind that links lead to, among ours."""
    waiting, kinds = [reverse("crm_merge:overview", query={"model": "sales.customer"})], set()
    while waiting:
        address = waiting.pop(0)
        path = urlsplit(address).path
        if (kind := re.sub(r"\d+", "", path)) in kinds or re.search("auth|password|beat", path):
            continue
        kinds.add(kind)
        response = client.get(address, follow=True)
        assert response.status_code == 200, (address, response.status_code)
        opened.add(path)
        is_ours = not path.startswith("/admin/sales/")
        if is_ours and response["Content-Type"].startswith("text/html"):
            for link in BeautifulSoup(response.content, "html.parser").select("a[href]"):
                if link["href"].startswith(("/", "?")) and link.text != "View site":
                    waiting.append(urljoin(path, link["href"]))


gc.set_threshold(50_000)  # Migrations make many objects, so look for garbage less often.
call_command("check", fail_level="WARNING")
call_command("makemigrations", "sales", verbosity=0)
call_command("migrate", verbosity=0)
if settings.STATIC_ROOT:
    call_command("collectstatic", interactive=False, verbosity=0)
for phone in ("", "+1 202 555 0101"):
    names = {"first_name": "Mira", "last_name": "Holt", "email": "m@example.com"}
    Order.objects.create(customer=Customer.objects.create(phone=phone, **names))
call_command("dedupe", "scan", "--model=sales.Customer")

login = client.get(reverse("crm_merge:overview"), follow=True)
assert login.status_code == 200
print(f"login:{login.request['PATH_INFO']}")
rights = {"is_staff": True, "is_superuser": True}
client.force_login(User.objects.create(**{User.USERNAME_FIELD: "kim"}, **rights))
follow_links()

if dispatch.celery_app().conf.broker_url:
    # A web server queues from a thread that did not make the Celery app.
    ThreadPoolExecutor().submit(actions.queue, DuplicateSet.objects.get()).result()
    with dispatch.celery_app().connection_for_read() as broker:
        print("task:" + broker.SimpleQueue("celery").get_nowait().headers["task"])
    call_command("dedupe", "merge", "--all", "--model=sales.Customer")
else:
    address = reverse("crm_merge:set", args=[1])
    page = BeautifulSoup(client.get(address).content, "html.parser")
    fields = page.select("#preview input[type=hidden], #preview input[checked]")
    button = page.select_one("#preview button[value=merge]")
    client.post(address, {field["name"]: field.get("value", "") for field in [*fields, button]})

assert list(Customer.objects.values_list("pk", "phone")) == [(1, "+1 202 555 0101")]
assert list(Order.objects.values_list("customer", flat=True)) == [1, 1]
if links.optional("admin:sales_customer_changelist"):
    print("survivor:" + client.get("/admin/sales/customer/2/change/").url)
follow_links()

client.post(reverse("crm_merge:undo", args=[Merge.objects.get().pk]))
assert list(Order.objects.order_by("pk").values_list("customer", flat=True)) == [1, 2]
print(*opened)
