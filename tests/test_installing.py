"""The manual's steps, followed in a new project that has the built wheel."""

import os
import re
import subprocess
import sys
import textwrap
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.services import ROOT

HOSTS_OWN = {
    "sales/models.py": """
        from django.contrib.auth.models import AbstractUser

        class User(AbstractUser):
            pass

        class Customer(models.Model):
            first_name = models.CharField(max_length=50)
            last_name = models.CharField(max_length=50)
            email = models.EmailField()
            phone = models.CharField(max_length=50)
    """,
    "mysite/settings.py": """
        INSTALLED_APPS += ["sales"]
        AUTH_USER_MODEL = "sales.User"
        ALLOWED_HOSTS = ["testserver"]
        DATABASES["default"]["ATOMIC_REQUESTS"] = True
    """,
    "mysite/__init__.py": """
        from celery import Celery

        app = Celery("mysite", broker="memory://")
    """,
}

VISIT = """
from concurrent.futures import ThreadPoolExecutor
from django.core.management import call_command
from django.test import Client
from crm_merge import actions
from crm_merge.models import DuplicateSet
from mysite import app
from sales.models import Customer, User

call_command("makemigrations", "sales", verbosity=0)
call_command("migrate", verbosity=0)
for phone in ("", "+1 202 555 0101"):
    Customer.objects.create(first_name="Mira", last_name="Holt", email="m@example.com", phone=phone)
call_command("dedupe", "scan")
client = Client()
client.force_login(User.objects.create_superuser("kim"))
for page in ("", "sets/", "sets/1/", "history/", "runs/"):
    assert client.get(f"/dedupe/{page}").status_code == 200, page
for page in ("", "sales/customer/", "crm_merge/ruleset/", "crm_merge/matchsetup/"):
    assert client.get(f"/admin/{page}").status_code == 200, page

# A web server queues from a thread that did not make the Celery app.
ThreadPoolExecutor().submit(actions.queue, DuplicateSet.objects.get()).result()
with app.connection_for_read() as broker:
    print(broker.SimpleQueue("celery").get_nowait().headers["task"])

call_command("dedupe", "merge", "--all")
print(Customer.objects.get().phone, client.get("/admin/sales/customer/2/change/").url)
"""


def test_the_steps_work_in_a_new_project(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("DJANGO_", "CELERY_"))}

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment | {"PYTHONPATH": str(tmp_path / "site")},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    python("-m", "django", "startproject", "mysite", ".")
    python("-m", "django", "startapp", "sales")
    manual = (ROOT / "docs" / "installing.md").read_text()
    steps = re.findall(r"```python\n *# (\S+\.py)\n(.*?)```", manual, re.DOTALL)
    for name, code in [*HOSTS_OWN.items(), *steps]:
        with (tmp_path / name).open("a") as file:
            file.write("\n" + textwrap.dedent(code))

    assert "no issues" in python("manage.py", "check")
    lines = python("manage.py", "shell", "--no-imports", "-c", VISIT).splitlines()
    assert "crm_merge.merge_queued" in lines
    assert lines[-1] == "+1 202 555 0101 /admin/sales/customer/1/change/"
