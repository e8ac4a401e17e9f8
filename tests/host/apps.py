from importlib import import_module
from pkgutil import iter_modules

from django.apps import AppConfig
from django.db.models import F

import crm_merge
from crm_merge import CustomField

ACCOUNT_FIELDS = [
    CustomField(name="budget", label="Budget", type="decimal"),
    CustomField(name="renews", type="date"),
    CustomField(name="seats", type="integer"),
    CustomField(name="no_mail", type="boolean"),
    CustomField(name="topics", type="list"),
    CustomField(name="region"),
]


class HostConfig(AppConfig):
    name = "tests.host"

    def import_models(self):
        super().import_models()
        found = iter_modules([f"{self.path}/topics"], "tests.host.topics.")
        self.topics = [import_module(module.name) for module in found]

    def ready(self):
        from tests.host import models

        crm_merge.register(
            models.Customer,
            exclude=["password"],
            roles={"token": "plain"},
            edit_permission="crm_merge.merge",
            relations={"audit_entries": "stay", "subscription": "keep_latest"},
            default_rules={"rules": [{"fields": ["opt_out"], "strategy": "any_true"}]},
        )
        # A user belongs to the tenants that are named like their groups.
        crm_merge.register(
            models.Account,
            scope="tenant",
            visible_to=lambda user: models.Account.objects.filter(
                tenant__name__in=user.groups.values("name")
            ).exclude(owner="private"),
            computed={"is_paying": lambda account: account.paid > 0, "doubled": F("paid") * 2},
            protected=lambda account: account.locked,
            custom_fields=("extra", lambda: ACCOUNT_FIELDS),
            edit_permission="crm_merge.merge",
        )
        crm_merge.register(
            models.Device,
            visible_to=lambda user: models.Device.objects.filter(owner=user.username),
        )
        for model in (
            *(models.Person, models.Member, models.Place, models.Restaurant),
            models.Donor,
            *(models.Product, models.Holiday, models.Slot, models.Reminder, models.Employee),
        ):
            crm_merge.register(model)
        for topic in self.topics:
            topic.register()
