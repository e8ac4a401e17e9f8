"""The app has no migrations, so its keys to Django's own tables go without a constraint."""

import secrets
import uuid
from dataclasses import dataclass

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Lower, Upper
from django.utils import timezone

import crm_merge


def text(length=80, **options):
    return models.CharField(max_length=length, blank=True, **options)


@dataclass(frozen=True)
class Colour:
    red: int
    green: int


class ColourField(models.Field):
    """A custom field whose values are objects."""

    def get_internal_type(self):
        return "TextField"

    def from_db_value(self, value, expression, connection):
        return self.to_python(value)

    def to_python(self, value):
        return Colour(*map(int, value.split("/"))) if isinstance(value, str) else value

    def get_prep_value(self, value):
        return f"{value.red}/{value.green}" if isinstance(value, Colour) else value


class Login(models.Model):
    name = text()


class Label(models.Model):
    name = text()


class Generic(models.Model):
    content_type = models.ForeignKey(
        ContentType, models.DO_NOTHING, db_constraint=False, null=True, blank=True
    )
    about = GenericForeignKey()

    class Meta:
        abstract = True


class Comment(Generic):
    """Has a GenericRelation on Customer and on Member."""

    object_id = models.BigIntegerField()
    body = text()


class Bookmark(Generic):
    """Has no GenericRelation anywhere, a text key, and a unique constraint."""

    object_id = text(64)
    folder = text()

    class Meta:
        unique_together = [("content_type", "object_id", "folder")]


class Customer(models.Model):
    name = text()
    email = models.EmailField(unique=True, null=True, blank=True)
    phone = text(30)
    title = text(30)
    status = text(10, choices=[("new", "New"), ("vip", "Very important")])
    score = models.IntegerField(null=True, blank=True, validators=[MaxValueValidator(1000)])
    consent = models.BooleanField(null=True, blank=True)
    opt_out = models.BooleanField(default=False)
    balance = models.DecimalField(max_digits=8, decimal_places=2, null=True, blank=True)
    ratio = models.FloatField(null=True, blank=True)
    starts = models.DateField(null=True, blank=True)
    ends = models.DateField(null=True, blank=True)
    seen_at = models.DateTimeField(null=True, blank=True)
    calls_at = models.TimeField(null=True, blank=True)
    talked = models.DurationField(null=True, blank=True)
    token = models.UUIDField(null=True, blank=True)
    ip = models.GenericIPAddressField(null=True, blank=True)
    data = models.JSONField(null=True, blank=True)
    blob = models.BinaryField(null=True, blank=True)
    photo = models.FileField(blank=True)
    colour = ColourField(null=True, blank=True)
    password = text()
    shouted = models.GeneratedField(
        expression=Upper("name"), output_field=models.CharField(max_length=80), db_persist=True
    )
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    login = models.OneToOneField(Login, models.SET_NULL, null=True, blank=True)
    label = models.ForeignKey(Label, models.SET_NULL, null=True, blank=True, related_name="+")
    boss = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="staff")
    spouse = models.OneToOneField(
        "self", models.SET_NULL, null=True, blank=True, related_name="spouse_of"
    )
    main_alias = models.ForeignKey(
        "Alias", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    labels = models.ManyToManyField(Label, blank=True)
    friends = models.ManyToManyField("self", blank=True)
    follows = models.ManyToManyField(
        "self", symmetrical=False, related_name="followers", blank=True
    )
    comments = GenericRelation(Comment)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(starts__lte=F("ends")), name="in_order")]

    def __str__(self):
        return self.name


class Vip(Customer):
    class Meta:
        proxy = True


class Note(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="notes")
    author = text()
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)


class Protected(models.Model):
    customer = models.ForeignKey(Customer, models.PROTECT)


class Restricted(models.Model):
    customer = models.ForeignKey(Customer, models.RESTRICT)


class Nulled(models.Model):
    customer = models.ForeignKey(Customer, models.SET_NULL, null=True)


class Defaulted(models.Model):
    customer = models.ForeignKey(Customer, models.SET_DEFAULT, null=True, default=None)


class SetTo(models.Model):
    customer = models.ForeignKey(Customer, models.SET(None), null=True)


class Ignored(models.Model):
    customer = models.ForeignKey(Customer, models.DO_NOTHING)


class Unconstrained(models.Model):
    customer = models.ForeignKey(Customer, models.DO_NOTHING, db_constraint=False)


class Hidden(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="+")


class ToProxy(models.Model):
    customer = models.ForeignKey(Vip, models.CASCADE)


class Living(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(deleted=False)


class Archived(models.Model):
    """Even its base manager hides its rows."""

    customer = models.ForeignKey(Customer, models.CASCADE)
    deleted = models.BooleanField(default=True)
    objects = Living()

    class Meta:
        base_manager_name = "objects"


class Receipt(models.Model):
    """Points at a unique column that a merge can change."""

    customer = models.ForeignKey(Customer, models.CASCADE, to_field="email")


class AuditEntry(models.Model):
    customer = models.ForeignKey(
        Customer, models.DO_NOTHING, db_constraint=False, related_name="audit_entries"
    )


class Profile(models.Model):
    customer = models.OneToOneField(Customer, models.CASCADE)
    bio = text()
    updated_at = models.DateTimeField(auto_now=True)


class Passport(models.Model):
    """Its key is its link, so moving it changes its key."""

    customer = models.OneToOneField(Customer, models.CASCADE, primary_key=True)
    number = text()


class Visa(models.Model):
    passport = models.ForeignKey(Passport, models.CASCADE)


class Club(models.Model):
    name = text()
    members = models.ManyToManyField(Customer, through="Membership", related_name="clubs")
    guests = models.ManyToManyField(Customer, related_name="+")
    fans = models.ManyToManyField(Customer, related_name="favourites")


class Membership(models.Model):
    club = models.ForeignKey(Club, models.CASCADE)
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="memberships")
    role = text()
    joined_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        unique_together = [("club", "customer")]


class Attendance(models.Model):
    membership = models.ForeignKey(Membership, models.CASCADE)
    week = models.IntegerField(default=1)

    class Meta:
        unique_together = [("membership", "week")]


class Visit(models.Model):
    """Can collide both through its customer and through its membership."""

    customer = models.OneToOneField(Customer, models.CASCADE)
    membership = models.OneToOneField(Membership, models.CASCADE)


class Subscription(models.Model):
    """Registered with the policy "keep_latest"."""

    customer = models.OneToOneField(Customer, models.CASCADE)
    plan = text()
    updated_at = models.DateTimeField(auto_now=True)


class Address(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="addresses")
    city = text()
    primary = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["customer"], condition=Q(primary=True), name="one_main")
        ]


class Alias(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="aliases")
    name = text()

    class Meta:
        constraints = [models.UniqueConstraint(Lower("name"), "customer", name="one_alias")]


class Seat(models.Model):
    pk = models.CompositePrimaryKey("customer_id", "event")
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="seats")
    event = text()
    row = text()


class Referral(models.Model):
    giver = models.ForeignKey(Customer, models.CASCADE, related_name="referrals_given")
    taker = models.ForeignKey(Customer, models.CASCADE, related_name="referrals_taken")


class Dispute(models.Model):
    claimant = models.ForeignKey(Customer, models.CASCADE, related_name="claims")
    defendant = models.ForeignKey(Customer, models.CASCADE, related_name="defences")

    class Meta:
        constraints = [
            models.CheckConstraint(condition=~Q(claimant=F("defendant")), name="two_parties")
        ]


#: What the models with their own save() and delete() did: (event, model, key, in a merge).
CALLS = []


def note_call(event, instance):
    CALLS.append((event, type(instance).__name__, instance.pk, crm_merge.merge_in_progress()))


class Person(models.Model):
    """Overrides save() and delete(), and has a clean()."""

    name = text()
    code = text(unique=True, null=True)
    search_name = text(editable=False)
    least = models.IntegerField(null=True, blank=True)
    most = models.IntegerField(null=True, blank=True)
    mentor = models.ForeignKey("self", models.CASCADE, null=True, blank=True)
    updated_at = models.DateTimeField(auto_now=True)

    def save(self, *args, **kwargs):
        self.search_name = self.name.lower()
        super().save(*args, **kwargs)
        note_call("save", self)

    def delete(self, *args, **kwargs):
        note_call("delete", self)
        return super().delete(*args, **kwargs)

    def clean(self):
        if None not in (self.least, self.most) and self.least > self.most:
            raise ValidationError({"most": "Most cannot be less than least."})


class Task(models.Model):
    person = models.ForeignKey(Person, models.CASCADE)
    updated_at = models.DateTimeField(auto_now=True)

    def save(self, *args, **kwargs):
        super().save(*args, **kwargs)
        note_call("save", self)


class Badge(models.Model):
    person = models.ForeignKey(Person, models.CASCADE, to_field="code")


class Member(models.Model):
    """Soft deletion."""

    name = text()
    email = text(unique=True)
    deleted = models.BooleanField(default=False)
    comments = GenericRelation(Comment)
    objects = Living()

    def delete(self, *args, **kwargs):
        self.deleted = True
        self.save()


class Payment(models.Model):
    member = models.ForeignKey(Member, models.CASCADE)


class Perk(models.Model):
    """A child with soft deletion and a unique constraint."""

    member = models.ForeignKey(Member, models.CASCADE)
    name = text()
    deleted = models.BooleanField(default=False)

    class Meta:
        unique_together = [("member", "name")]

    def delete(self, *args, **kwargs):
        self.deleted = True
        self.save()


class Place(models.Model):
    name = text()
    city = text()


class Restaurant(Place):
    cuisine = text()
    twin = models.ForeignKey(Place, models.SET_NULL, null=True, blank=True, related_name="+")


class Bar(Place):
    beer = text()


class Review(models.Model):
    place = models.ForeignKey(Place, models.CASCADE)


class Dish(models.Model):
    restaurant = models.ForeignKey(Restaurant, models.CASCADE)


class Employee(models.Model):
    """Linked to itself through a model that has a third key and no unique constraint."""

    peers = models.ManyToManyField("self", through="Pairing", through_fields=("one", "other"))


class Pairing(models.Model):
    arranged_by = models.ForeignKey(Employee, models.CASCADE, null=True, related_name="+")
    one = models.ForeignKey(Employee, models.CASCADE, related_name="+")
    other = models.ForeignKey(Employee, models.CASCADE, related_name="+")


class Device(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = text()
    owner = text()


class Reading(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    device = models.ForeignKey(Device, models.CASCADE)


class Product(models.Model):
    """A natural key, and an ordinary field called "id"."""

    sku = models.CharField(max_length=20, primary_key=True)
    id = models.IntegerField(null=True, blank=True)
    name = text()


class Stock(models.Model):
    product = models.ForeignKey(Product, models.CASCADE)


class Holiday(models.Model):
    day = models.DateField(primary_key=True)
    name = text()


class Slot(models.Model):
    pk = models.CompositePrimaryKey("room", "hour")
    room = text()
    hour = models.IntegerField()
    name = text()


class Reminder(Generic):
    """A registered model with a generic key of its own."""

    object_id = models.BigIntegerField(null=True, blank=True)
    name = text()


class Tenant(models.Model):
    name = text()


class Account(models.Model):
    """Registered with a scope, visibility, protection, computed columns and custom fields."""

    tenant = models.ForeignKey(Tenant, models.CASCADE)
    name = text()
    email = text()
    owner = text()
    locked = models.BooleanField(default=False)
    paid = models.IntegerField(default=0)
    parent = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)
    extra = models.JSONField(default=dict, blank=True)

    def __str__(self):
        return self.name


class SealedField(models.TextField):
    """Stands for encryption: the same text is stored differently each time."""

    def get_prep_value(self, value):
        return value and f"{secrets.token_hex(4)}:{value}"

    def from_db_value(self, value, expression, connection):
        return value and value.split(":")[1]


class LateSealedField(SealedField):
    def get_prep_value(self, value):
        return value

    def get_db_prep_save(self, value, connection):
        return super().get_prep_value(value)


class Donor(models.Model):
    """Validates and changes its JSON as it saves, and is flagged with a time when deleted."""

    name = text()
    initial = text()
    email = models.EmailField(blank=True)
    iban = SealedField(blank=True)
    tax_number = LateSealedField(blank=True)
    gift_count = models.IntegerField(default=0)
    log = models.JSONField(default=dict, blank=True)
    introducer = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)
    deleted_at = models.DateTimeField(null=True, blank=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["email"], condition=~Q(email=""), name="one_donor")
        ]

    def save(self, *args, **kwargs):
        self.full_clean()
        self.initial = self.name[:1]
        self.log["saves"] = self.log.get("saves", 0) + 1
        super().save(*args, **kwargs)

    def delete(self, *args, **kwargs):
        self.deleted_at = timezone.now()
        self.save()


class Gift(models.Model):
    """Its save() takes no arguments, and keeps a count on its donor."""

    donor = models.ForeignKey(Donor, models.CASCADE, db_column="Donor No")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        db_table = "host gifts"

    def save(self):
        Donor.objects.filter(gift=self.pk or 0).update(gift_count=F("gift_count") - 1)
        super().save()
        Donor.objects.filter(gift=self.pk).update(gift_count=F("gift_count") + 1)


class Pledge(models.Model):
    donor = models.OneToOneField(Donor, models.CASCADE)
    year = models.IntegerField()
    rank = models.IntegerField()

    class Meta:
        get_latest_by = ["year", "-rank"]


class Deal(models.Model):
    account = models.ForeignKey(Account, models.CASCADE, related_name="deals")
