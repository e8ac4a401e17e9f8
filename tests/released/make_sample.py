"""Write this release's folder of stored data: `python -m tests.released.make_sample`.

The synthetic records go through the standalone project on SQLite:

- Contacts A1 and A2 are merged by a reviewer, at the cost of a campaign membership.
- B1 and B2 are approved with a typed title, and have a comment and an assignee.
- C1 and C2 are dismissed. D1 and D2 are merged by a run, which is undone.
- E1 and E2 wait, with a choice that is saved but not approved.
- Lead L1 is converted into contact F1, and L2 is linked to account K3.
- A clean-up merges accounts K1 and K2.
- A newer file, through the Import page's tables, changes A2 and G1 and adds H1.

`before/` has the exports from after the first imports, and `stored/` those of the dump.
"""

import os
import shutil
import sqlite3
import tempfile
import tomllib
from contextlib import chdir, closing
from pathlib import Path

import django
from django.core.management import call_command

from tests.services import ROOT

FILES = {
    "accounts.csv": """\
Id,Name,Website,Phone,BillingCity
K1,Nibwell Ltd,nibwell.example,+1 202 555 0110,Dover
K2,Nibwell Limited,nibwell.example,+1 202 555 0110,
K3,Teskin Mills,teskin.example,+1 202 555 0120,Salem
""",
    "contacts.csv": """\
Id,FirstName,LastName,Email,Phone,Title,HasOptedOutOfEmail,AccountId,ReportsToId,Revenue,Renewal
A1,Zoë,Brandt,zoe@example.com,,,false,K1,,1200.50,2027-01-31
A2,Zoe,Brandt,zoe@example.com,(202) 555-0143,chief  buyer,true,K1,,1200.50,2027-06-30
B1,Ilan,Moss,ilan@example.org,,,false,,,,
B2,Ilan,Moss,ilan@example.org,(202) 555-0188,,false,,,15.00,
C1,Tova,Reyes,tova@example.net,,,false,,,,
C2,Tova,Reyes,tova@example.net,,,false,,,,
D1,Omar,Quist,omar@example.com,,,false,,,,
D2,Omar,Quist,omar@example.com,,Clerk,false,,,,
E1,Edda,Roux,edda@example.com,,,false,,,,
E2,Edda,Roux,edda@example.com,,,false,,,,
F1,Runa,Vale,runa@example.org,,,false,,,,
G1,Piet,Lund,piet@example.net,,Driver,false,K2,A2,,
""",
    "leads.csv": """\
Id,FirstName,LastName,Email,Company,Title
L1,Runa,Vale,runa@example.org,,Editor
L2,Suki,Oram,suki@teskin.example,Teskin Mills,
""",
    "newer.csv": """\
Id,FirstName,LastName,Email,Title
A2,Zoe,Brandt,zoe@example.com,Director
G1,Piet,Lund,piet@example.net,Pilot
H1,Wren,Adler,wren@example.com,
""",
}
TRANSFORMS = {
    "standardise": [
        {"fields": ["title"], "steps": ["trim", "name_case"]},
        {"fields": ["phone"], "steps": [{"phone": {"default_country": "US"}}]},
    ],
    "derived": {"email_domain": {"from": "email", "steps": ["domain"]}},
}


def dedupe(line, **options):
    call_command("dedupe", *line.split(), **options)


def export(folder, *more):
    Path(folder).mkdir()
    for name in ("account", "contact", "lead"):
        dedupe(f"export contacts --model contacts.{name.title()} --out {folder}/{name}s.csv")
    for name in more:
        dedupe(f"export {name} --out {folder}/{name}.csv")


def fill():
    from django.contrib.auth.models import User
    from django.core.files.uploadedfile import SimpleUploadedFile

    from crm_merge import actions
    from crm_merge.actions import imports, match_rules, uploads
    from crm_merge.contacts.models import Account, Campaign, Contact, Lead
    from crm_merge.imports.uploads.worker import UploadRunner
    from crm_merge.models import DuplicateSet
    from crm_merge.registry import get_schema
    from crm_merge.schedules.models import Schedule

    def one(model, key):
        return model.objects.get(external_id=key)

    def set_of(key):
        pk = one(Contact, key).pk
        return next(found for found in DuplicateSet.objects.all() if pk in members(found))

    def members(found):
        return found.member_pks() if found.content_type == schema.content_type else ()

    ana, ben = (User.objects.create_superuser(name) for name in ("ana", "ben"))
    schema = get_schema(Contact)
    for model in ("Account", "Contact", "Lead"):
        dedupe(f"import {model.lower()}s.csv --source crm --model contacts.{model}")
    spring = Campaign.objects.create(name="Spring")
    for key, status in (("A1", "Sent"), ("A2", "Replied")):
        one(Contact, key).campaign_memberships.create(campaign=spring, status=status)
    one(Contact, "A2").activities.create(subject="Call A2")
    one(Contact, "A2").opportunities.create(name="Pens", amount="10.10")
    one(Lead, "L1").activities.create(subject="Call L1")
    export("before")

    actions.save_rules(Contact, dict(schema.default_rules) | TRANSFORMS, name="Ours")
    matching = match_rules.match_rules(Contact) | {"on_save": "report"}
    match_rules.save_match_rules(Contact, matching, user=ana)
    for model in (Account, Contact, Lead):
        actions.scan(model)
    actions.start_spot_check(Contact, user=ana)
    actions.merge_all(Contact, dry_run=True, user=ana)

    keep = {"campaign_memberships": "keep_survivor"}
    actions.merge_set(set_of("A1"), survivor=one(Contact, "A1"), collisions=keep, user=ana)
    actions.assign(set_of("B1"), ben, user=ana)
    actions.comment(set_of("B1"), "Ilan has changed jobs.", user=ana)
    typed = {"title": {"value": "Buyer"}}
    actions.approve(set_of("B1"), survivor=one(Contact, "B1"), overrides=typed, user=ben)
    actions.dismiss(set_of("C1"), reason="same household", user=ben)
    actions.undo(actions.merge_many(Contact, [set_of("D1").member_pks()], user=ana), user=ana)
    actions.save_choices(set_of("E1"), survivor=one(Contact, "E2"), user=ben)
    actions.convert(one(Lead, "L1"), one(Contact, "F1"), user=ana)
    actions.link(one(Lead, "L2"), one(Account, "K3"), user=ana)
    actions.clean_up([Account], user=ana)

    file = SimpleUploadedFile("newer.csv", Path("newer.csv").read_bytes())
    upload = uploads.receive(file, schema, options={"source": "crm"}, user=ana)
    uploads.confirm(upload, user=ana)
    upload.refresh_from_db()
    UploadRunner(upload).run_in_process()
    upload.refresh_from_db()
    imports.save_source_mapping(upload.file, {"Title": "title"}, user=ana)
    Schedule.objects.create(
        name="Nightly",
        content_type=schema.content_type,
        action="clean_up",
        where=[{"field": "source", "in": ["crm"]}],
        user=ana,
    )
    export("stored", "merges")
    with Path("rules.json").open("w", encoding="utf-8") as rules:
        dedupe("rules dump", stdout=rules)


def main():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    if (release := Path(__file__).resolve().with_name(version)).exists():
        raise SystemExit(f"{release} exists. Delete it only if {version} is not released yet.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(
            DJANGO_SETTINGS_MODULE="crm_merge.standalone.settings",
            CRM_MERGE_DATA=f"{folder}/data",
            DATABASE_URL="",
            CELERY_BROKER_URL="memory://",
        )
        django.setup()
        call_command("migrate", verbosity=0)
        for name, text in FILES.items():
            Path(name).write_text(text, encoding="utf-8")
        fill()
        with closing(sqlite3.connect("data/db.sqlite3")) as database:
            Path("database.sql").write_text("\n".join([*database.iterdump(), ""]), encoding="utf-8")
        shutil.copytree(folder, release, ignore=shutil.ignore_patterns("data"))


if __name__ == "__main__":
    main()
