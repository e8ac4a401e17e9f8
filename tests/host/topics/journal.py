"""Encrypted fields, refusals of every type, and a model that has an admin without our mixin."""

from django.conf import settings
from django.db import models

import crm_merge
from crm_merge import CustomField

# The libraries read these, one of them as it is imported.
settings.SALT_KEY = getattr(settings, "SALT_KEY", "salt")
settings.FIELD_ENCRYPTION_KEY = getattr(settings, "FIELD_ENCRYPTION_KEY", "A" * 43 + "=")

from encrypted_fields import fields as early  # noqa: E402
from encrypted_model_fields import fields as late  # noqa: E402


class Surgery(models.Model):
    name = models.CharField(max_length=80, blank=True)


class Patient(models.Model):
    name = models.CharField(max_length=80, blank=True)
    email = models.EmailField(blank=True)
    title = models.CharField(max_length=80, blank=True)
    surgery = models.ForeignKey(Surgery, models.SET_NULL, null=True, blank=True)
    password = models.CharField(max_length=80, blank=True)
    #: Encrypted in get_prep_value, in get_db_prep_save, and by no Python code at all.
    iban = early.EncryptedCharField(max_length=40, null=True, blank=True)
    allergies = early.EncryptedJSONField(null=True, blank=True)
    tax_number = late.EncryptedCharField(max_length=40, blank=True)
    diagnosed = late.EncryptedDateField(null=True, blank=True)
    diagnosis = models.TextField(blank=True)

    do_not_email = models.BooleanField(default=False)
    accepts_marketing = models.BooleanField(default=True)
    unsubscribed_at = models.DateTimeField(null=True, blank=True)
    email_status = models.CharField(max_length=20, blank=True)
    do_not_call = models.BooleanField(default=False)
    extra = models.JSONField(default=dict, blank=True)

    def __str__(self):
        return self.name


class Cover(models.Model):
    """Its key is its link, so the one that is kept may get a new key."""

    patient = models.OneToOneField(Patient, models.CASCADE, primary_key=True)
    policy_number = late.EncryptedCharField(max_length=40, blank=True)
    api_token = models.CharField(max_length=40, blank=True)
    sms_opt_in = models.BooleanField(default=True)


class Checkup(models.Model):
    patient = models.ForeignKey(Patient, models.CASCADE)

    def __str__(self):
        return f"Checkup of {self.patient}"


class Correspondent(models.Model):
    """Its key says who the person is."""

    email = models.EmailField(primary_key=True)
    name = models.CharField(max_length=80, blank=True)


class Reader(models.Model):
    """A merged-away one is only flagged, so an unsubscribe link can still reach its row."""

    unsubscribed = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False)

    def delete(self, *args, **kwargs):
        self.deleted = True
        self.save()


CUSTOM = [
    CustomField(name="no_post", type="boolean"),
    CustomField(name="newsletter_opt_in"),
    CustomField(name="ward"),
    CustomField(name="api_token"),
]


def register():
    crm_merge.register(
        Patient,
        roles={"diagnosis": "encrypted"},
        exclude=["do_not_call"],
        custom_fields=("extra", lambda: CUSTOM),
    )
    crm_merge.register(Correspondent)
    crm_merge.register(Reader)
