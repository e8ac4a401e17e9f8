"""Sets to merge, and a broker that a test can step through."""

from contextlib import contextmanager
from datetime import timedelta

from celery import current_app
from django.utils import timezone

from crm_merge import signals
from crm_merge.models import DuplicateSet, Run
from crm_merge.registry import get_schema
from crm_merge.sets import create
from tests.host.models import Account, Customer, Note, Tenant
from tests.host.tools import receiving


def store(model, groups, confidence="certain"):
    ids = create.create_sets(get_schema(model), groups, origin="import", confidence=confidence)
    return list(DuplicateSet.objects.filter(pk__range=(ids[0], ids[-1])).order_by("pk"))


def make_sets(count, *, size=2, confidence="certain", name="Ann"):
    """Sets of customers who have a note each."""
    people = Customer.objects.bulk_create(Customer(name=name) for _ in range(count * size))
    Note.objects.bulk_create(Note(customer=person) for person in people)
    groups = [people[at : at + size] for at in range(0, len(people), size)]
    return store(Customer, groups, confidence)


def account_set(tenant):
    tenant = Tenant.objects.get_or_create(name=tenant)[0]
    pair = [Account.objects.create(tenant=tenant, name=f"{tenant.name} shop") for _ in range(2)]
    return store(Account, [pair])[0]


def members(duplicate_set):
    return Customer.objects.filter(pk__in=duplicate_set.member_pks()).order_by("pk")


def states(found):
    return [DuplicateSet.objects.get(pk=duplicate_set.pk).state for duplicate_set in found]


def tally(run):
    run = Run.objects.get(pk=run.pk)
    return run.state, run.merged, run.held, run.failed


def ago(**length):
    return timezone.now() - timedelta(**length)


@contextmanager
def failing(name="Poison", error=ValueError):
    """The host's code raises for any set of customers with this name."""

    def receiver(plan, **_):
        if plan.values["name"] == name:
            raise error(f"cannot take {name}")

    with receiving(signals.pre_merge, receiver, Customer):
        yield


class Broker:
    """Keeps the messages that were sent, until the test delivers them to the real tasks."""

    def __init__(self):
        self.messages = []

    def send(self, task_name, *args, copies=1):
        self.messages += [(task_name, args)] * copies

    def deliver_one(self):
        task_name, args = self.messages.pop(0)
        current_app.tasks[task_name](*args)

    def deliver_all(self):
        while self.messages:
            self.deliver_one()
