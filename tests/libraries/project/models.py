import os

import reversion
from auditlog.registry import auditlog
from django.contrib.contenttypes.fields import GenericRelation
from django.core.files.storage import InMemoryStorage
from django.db import models, transaction
from django_countries.fields import CountryField
from djmoney.models.fields import MoneyField
from mptt.models import MPTTModel, TreeForeignKey
from polymorphic.models import PolymorphicModel
from reversion.models import Version
from safedelete.models import SafeDeleteModel
from simple_history.models import HistoricalRecords
from treebeard.al_tree import AL_Node
from treebeard.mp_tree import MP_Node
from treebeard.ns_tree import NS_Node


def text(**options):
    return models.CharField(max_length=80, blank=True, **options)


class Named(models.Model):
    name = text()
    note = text()

    class Meta:
        abstract = True

    def __str__(self):
        return self.name


def parent_link(field=models.ForeignKey):
    return field("self", models.CASCADE, null=True, blank=True, related_name="children")


class Mptt(MPTTModel, Named):
    parent = parent_link(TreeForeignKey)


class SortedMptt(MPTTModel, Named):
    parent = parent_link(TreeForeignKey)

    class MPTTMeta:
        order_insertion_by = ["name"]


class PathNode(MP_Node, Named):
    pass


class SortedPathNode(MP_Node, Named):
    node_order_by = ["name"]


class SetNode(NS_Node, Named):
    pass


class ListNode(AL_Node, Named):
    parent = parent_link()
    sib_order = models.PositiveIntegerField()


class Folder(Named):
    """Nothing but a link, as in django-tree-queries."""

    parent = parent_link()


class Tracked(Named):
    history = HistoricalRecords(cascade_delete_history=True)


class TrackedOrder(models.Model):
    customer = models.ForeignKey(Tracked, models.CASCADE)
    history = HistoricalRecords()


class CallHistory(models.Model):
    """Business data, whatever its name."""

    customer = models.ForeignKey(Tracked, models.DO_NOTHING, db_constraint=False)


class TrackedSearchIndex(models.Model):
    customer = models.OneToOneField(Tracked, models.CASCADE)
    words = text()


@auditlog.register()
class Audited(Named):
    pass


@reversion.register()
class Versioned(Named):
    versions = GenericRelation(Version)

    def delete(self, *args, **kwargs):
        return super().delete(*args, **kwargs)


class Party(PolymorphicModel, Named):
    pass


class Client(Party):
    terms = text()
    number = text(unique=True, null=True)
    credit = models.DecimalField(max_digits=8, decimal_places=2, null=True, blank=True)
    do_not_email = models.BooleanField(default=False)
    api_token = text()
    login = models.OneToOneField("auth.User", models.SET_NULL, null=True, db_constraint=False)
    history = HistoricalRecords()


class KeyClient(Client):
    manager = text()


class Vendor(Party):
    terms = text()


class Project(models.Model):
    client = models.ForeignKey(Client, models.CASCADE)
    name = text()

    class Meta:
        unique_together = [("client", "name")]


class Contract(Named):
    """django-cleanup deletes its files."""

    scan = models.FileField(blank=True)


class Annex(models.Model):
    contract = models.OneToOneField(Contract, models.CASCADE)
    scan = models.FileField(blank=True)


class Tidy(Named):
    """Deletes its own files, in each of the usual ways."""

    photo = models.FileField(blank=True)
    late = models.FileField(blank=True)
    remote = models.FileField(blank=True, storage=InMemoryStorage())

    def delete(self, *args, **kwargs):
        os.remove(self.photo.path)
        transaction.on_commit(lambda path=self.late.path: os.remove(path))
        self.remote.storage.delete(self.remote.name)
        return super().delete(*args, **kwargs)


class Safe(SafeDeleteModel, Named):
    photo = models.FileField(blank=True)


class SafeOrder(SafeDeleteModel):
    customer = models.ForeignKey(Safe, models.CASCADE)


class Flagged(Named):
    """No manager hides its deleted rows."""

    deleted_at = models.DateTimeField(null=True, blank=True)


class Exporter(Named):
    markets = CountryField(multiple=True, blank=True)
    home = CountryField(blank=True)
    limit = MoneyField(max_digits=12, decimal_places=2, null=True, default_currency="USD")


class OneWayField(models.TextField):
    """Reads a set from the text that it stores, but is given a list until the last moment."""

    def from_db_value(self, value, expression, connection):
        return value and set(value.split())

    def get_prep_value(self, value):
        return value and sorted(value)

    def get_db_prep_value(self, value, connection, prepared=False):
        return value and " ".join(sorted(value))


class Team(Named):
    colours = OneWayField(null=True)


class Seat(Named):
    """A registered model whose records are another's children."""

    team = models.ForeignKey(Team, models.CASCADE)

    class Meta:
        unique_together = [("team", "name")]


class Shelf(MPTTModel):
    team = models.OneToOneField(Team, models.CASCADE)
    parent = parent_link(TreeForeignKey)


class Shopper(Named):
    """The cases give its tables triggers, views, enums and collations."""

    tier = text(null=True)
    sale_count = models.IntegerField(default=0)


class Sale(models.Model):
    shopper = models.ForeignKey(Shopper, models.CASCADE)


class Total(models.Model):
    shopper = models.OneToOneField(Shopper, models.CASCADE, primary_key=True)
    sales = models.IntegerField(default=0)
    remark = text(db_default="")


class Trail(models.Model):
    shopper = models.ForeignKey(Shopper, models.DO_NOTHING, db_constraint=False)


class Nickname(models.Model):
    shopper = models.ForeignKey(Shopper, models.CASCADE)
    name = text()

    class Meta:
        unique_together = [("shopper", "name")]


class Report(models.Model):
    """A grouped view, made by a fixture."""

    shopper = models.OneToOneField(Shopper, models.DO_NOTHING, primary_key=True)
    sales = models.IntegerField()

    class Meta:
        managed = False


class Handle(models.Model):
    name = models.CharField(max_length=80, primary_key=True)


class Post(models.Model):
    handle = models.ForeignKey(Handle, models.CASCADE, db_index=False)
