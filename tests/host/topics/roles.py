"""Models that are registered with nothing but themselves, so that roles alone protect them."""

from django.conf import settings as project
from django.db import models

import crm_merge


class Supporter(models.Model):
    first_name = models.CharField(max_length=50, blank=True)
    last_name = models.CharField(max_length=50, blank=True)
    email = models.EmailField(blank=True)
    company = models.CharField(max_length=50, blank=True)
    job_title = models.CharField(max_length=50, blank=True)
    status = models.CharField(max_length=30, blank=True)
    do_not_email = models.BooleanField(default=False)
    newsletter = models.BooleanField(null=True)
    sms_consent = models.CharField(max_length=20, blank=True)
    unsubscribed_at = models.DateField(null=True, blank=True)
    standing = models.IntegerField(choices=[(1, "Active"), (2, "Do not contact")], default=1)
    remarks = models.TextField(blank=True)
    settings = models.JSONField(null=True, blank=True)
    is_vip = models.BooleanField(default=False)
    is_admin = models.BooleanField(default=False)
    billing_street = models.CharField(max_length=50, blank=True)
    billing_city = models.CharField(max_length=50, blank=True)
    billing_country = models.CharField(max_length=50, blank=True)
    pledge = models.DecimalField(max_digits=12, decimal_places=2, null=True, blank=True)
    pledge_currency = models.CharField(max_length=3, default="USD", editable=False)
    balance_cents = models.IntegerField(null=True, blank=True)
    visits = models.IntegerField(null=True, blank=True)
    api_token = models.CharField(max_length=40, blank=True)
    reference = models.CharField(max_length=20, blank=True, editable=False)
    account = models.OneToOneField(
        project.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        db_constraint=False,  # This app has no migrations, so its tables come before auth's.
    )
    created_at = models.DateField(null=True, blank=True)


class SupporterToken(models.Model):
    """Like REST framework's token, it is known by its secret."""

    key = models.CharField(max_length=40, primary_key=True)
    supporter = models.OneToOneField(Supporter, models.CASCADE, related_name="token")
    scope = models.CharField(max_length=20, blank=True)

    def __str__(self):
        return self.key


class AddressBook(models.Model):
    pass


class BookEntry(models.Model):
    book = models.ForeignKey(AddressBook, models.CASCADE)
    name = models.CharField(max_length=50)


class Operator(models.Model):
    """An account to log in with, as a second user model is."""

    USERNAME_FIELD = "username"

    username = models.CharField(max_length=50, unique=True)
    password = models.CharField(max_length=128, blank=True)
    email = models.EmailField(blank=True)
    is_active = models.BooleanField(default=True)
    is_superuser = models.BooleanField(default=False)


def register():
    for model in (Supporter, BookEntry, Operator):
        crm_merge.register(model)
