import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import crm_merge.contacts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("contacts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Account",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "external_id",
                    models.CharField(blank=True, max_length=255, verbose_name="external id"),
                ),
                ("name", models.CharField(blank=True, max_length=500, verbose_name="name")),
                ("website", models.CharField(blank=True, max_length=500, verbose_name="website")),
                ("phone", models.CharField(blank=True, max_length=255, verbose_name="phone")),
                (
                    "other_phone",
                    models.CharField(blank=True, max_length=255, verbose_name="other phone"),
                ),
                ("street", models.TextField(blank=True, verbose_name="street")),
                (
                    "street2",
                    models.CharField(blank=True, max_length=500, verbose_name="street, line 2"),
                ),
                ("city", models.CharField(blank=True, max_length=255, verbose_name="city")),
                ("state", models.CharField(blank=True, max_length=255, verbose_name="state")),
                (
                    "postal_code",
                    models.CharField(blank=True, max_length=255, verbose_name="postal code"),
                ),
                ("country", models.CharField(blank=True, max_length=255, verbose_name="country")),
                (
                    "latitude",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-90),
                            django.core.validators.MaxValueValidator(90),
                        ],
                        verbose_name="latitude",
                    ),
                ),
                (
                    "longitude",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-180),
                            django.core.validators.MaxValueValidator(180),
                        ],
                        verbose_name="longitude",
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        blank=True,
                        help_text="Such as Customer or Prospect.",
                        max_length=255,
                        verbose_name="type",
                    ),
                ),
                (
                    "account_number",
                    models.CharField(blank=True, max_length=255, verbose_name="account number"),
                ),
                ("industry", models.CharField(blank=True, max_length=255, verbose_name="industry")),
                ("employees", models.IntegerField(blank=True, null=True, verbose_name="employees")),
                (
                    "annual_revenue",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=18,
                        null=True,
                        verbose_name="annual revenue",
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        blank=True,
                        help_text="The system that it came from.",
                        max_length=255,
                        verbose_name="source",
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                (
                    "tags",
                    models.TextField(
                        blank=True,
                        help_text="Separated by |, as in vip|press.",
                        verbose_name="tags",
                    ),
                ),
                ("notes", models.TextField(blank=True, verbose_name="notes")),
                ("owner", models.CharField(blank=True, max_length=255, verbose_name="owner")),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="branches",
                        to="contacts.account",
                        verbose_name="parent account",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "updated_at",
                    crm_merge.contacts.fields.ModifiedField(
                        auto_now=True, verbose_name="last modified"
                    ),
                ),
                (
                    "custom",
                    models.JSONField(blank=True, default=dict, verbose_name="custom fields"),
                ),
            ],
            options={
                "verbose_name": "account",
                "verbose_name_plural": "accounts",
                "indexes": [models.Index(fields=["external_id"], name="account_external_id")],
            },
        ),
        migrations.CreateModel(
            name="Lead",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "external_id",
                    models.CharField(blank=True, max_length=255, verbose_name="external id"),
                ),
                (
                    "first_name",
                    models.CharField(blank=True, max_length=255, verbose_name="first name"),
                ),
                (
                    "middle_name",
                    models.CharField(blank=True, max_length=255, verbose_name="middle name"),
                ),
                (
                    "last_name",
                    models.CharField(blank=True, max_length=255, verbose_name="last name"),
                ),
                ("suffix", models.CharField(blank=True, max_length=255, verbose_name="suffix")),
                ("email", models.CharField(blank=True, max_length=500, verbose_name="email")),
                (
                    "other_email",
                    models.CharField(blank=True, max_length=500, verbose_name="other email"),
                ),
                ("phone", models.CharField(blank=True, max_length=255, verbose_name="phone")),
                ("mobile", models.CharField(blank=True, max_length=255, verbose_name="mobile")),
                (
                    "other_phone",
                    models.CharField(blank=True, max_length=255, verbose_name="other phone"),
                ),
                ("company", models.CharField(blank=True, max_length=500, verbose_name="company")),
                ("title", models.CharField(blank=True, max_length=500, verbose_name="job title")),
                ("street", models.TextField(blank=True, verbose_name="street")),
                (
                    "street2",
                    models.CharField(blank=True, max_length=500, verbose_name="street, line 2"),
                ),
                ("city", models.CharField(blank=True, max_length=255, verbose_name="city")),
                ("state", models.CharField(blank=True, max_length=255, verbose_name="state")),
                (
                    "postal_code",
                    models.CharField(blank=True, max_length=255, verbose_name="postal code"),
                ),
                ("country", models.CharField(blank=True, max_length=255, verbose_name="country")),
                (
                    "latitude",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-90),
                            django.core.validators.MaxValueValidator(90),
                        ],
                        verbose_name="latitude",
                    ),
                ),
                (
                    "longitude",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-180),
                            django.core.validators.MaxValueValidator(180),
                        ],
                        verbose_name="longitude",
                    ),
                ),
                ("birthdate", models.DateField(blank=True, null=True, verbose_name="birthdate")),
                (
                    "source",
                    models.CharField(
                        blank=True,
                        help_text="The system that it came from.",
                        max_length=255,
                        verbose_name="source",
                    ),
                ),
                (
                    "lead_source",
                    models.CharField(blank=True, max_length=255, verbose_name="lead source"),
                ),
                (
                    "behavior_score",
                    models.IntegerField(blank=True, null=True, verbose_name="behavior score"),
                ),
                (
                    "demographic_score",
                    models.IntegerField(blank=True, null=True, verbose_name="demographic score"),
                ),
                ("email_opt_out", models.BooleanField(default=False, verbose_name="email opt-out")),
                ("do_not_call", models.BooleanField(default=False, verbose_name="do not call")),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                (
                    "tags",
                    models.TextField(
                        blank=True,
                        help_text="Separated by |, as in vip|press.",
                        verbose_name="tags",
                    ),
                ),
                ("notes", models.TextField(blank=True, verbose_name="notes")),
                ("owner", models.CharField(blank=True, max_length=255, verbose_name="owner")),
                ("status", models.CharField(blank=True, max_length=255, verbose_name="status")),
                ("rating", models.CharField(blank=True, max_length=255, verbose_name="rating")),
                ("website", models.CharField(blank=True, max_length=500, verbose_name="website")),
                ("industry", models.CharField(blank=True, max_length=255, verbose_name="industry")),
                ("employees", models.IntegerField(blank=True, null=True, verbose_name="employees")),
                (
                    "annual_revenue",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=18,
                        null=True,
                        verbose_name="annual revenue",
                    ),
                ),
                (
                    "account",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="leads",
                        to="contacts.account",
                        verbose_name="account",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "updated_at",
                    crm_merge.contacts.fields.ModifiedField(
                        auto_now=True, verbose_name="last modified"
                    ),
                ),
                (
                    "custom",
                    models.JSONField(blank=True, default=dict, verbose_name="custom fields"),
                ),
            ],
            options={
                "verbose_name": "lead",
                "verbose_name_plural": "leads",
                "indexes": [models.Index(fields=["external_id"], name="lead_external_id")],
            },
        ),
        migrations.AddField(
            model_name="contact",
            name="other_phone",
            field=models.CharField(blank=True, max_length=255, verbose_name="other phone"),
        ),
        migrations.AddField(
            model_name="customfield",
            name="model",
            field=models.CharField(
                choices=[
                    ("contacts.Contact", "Contacts"),
                    ("contacts.Account", "Accounts"),
                    ("contacts.Lead", "Leads"),
                ],
                default="contacts.Contact",
                max_length=100,
                verbose_name="belongs to",
            ),
        ),
        migrations.AlterField(
            model_name="activity",
            name="contact",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="activities",
                to="contacts.contact",
                verbose_name="contact",
            ),
        ),
        migrations.AlterField(
            model_name="campaignmembership",
            name="contact",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="campaign_memberships",
                to="contacts.contact",
                verbose_name="contact",
            ),
        ),
        migrations.AlterField(
            model_name="customfield",
            name="name",
            field=models.CharField(
                help_text="What rules and files call this field. It cannot be changed later.",
                max_length=100,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[a-z][a-z0-9_]*\\Z",
                        "Use small letters, digits and underscores, starting with a letter.",
                    )
                ],
                verbose_name="name",
            ),
        ),
        migrations.AlterField(
            model_name="opportunity",
            name="contact",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="opportunities",
                to="contacts.contact",
                verbose_name="contact",
            ),
        ),
        migrations.AddConstraint(
            model_name="customfield",
            constraint=models.UniqueConstraint(
                fields=("model", "name"), name="one_custom_field_per_name"
            ),
        ),
        migrations.AddField(
            model_name="activity",
            name="account",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=crm_merge.contacts.fields.delete_unless_shared,
                related_name="activities",
                to="contacts.account",
                verbose_name="account",
            ),
        ),
        migrations.AddField(
            model_name="contact",
            name="account",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="contacts",
                to="contacts.account",
                verbose_name="account",
            ),
        ),
        migrations.AddField(
            model_name="opportunity",
            name="account",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=crm_merge.contacts.fields.delete_unless_shared,
                related_name="opportunities",
                to="contacts.account",
                verbose_name="account",
            ),
        ),
        migrations.AddField(
            model_name="activity",
            name="lead",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="activities",
                to="contacts.lead",
                verbose_name="lead",
            ),
        ),
        migrations.AddField(
            model_name="campaignmembership",
            name="lead",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="campaign_memberships",
                to="contacts.lead",
                verbose_name="lead",
            ),
        ),
        migrations.AddConstraint(
            model_name="campaignmembership",
            constraint=models.UniqueConstraint(
                fields=("campaign", "lead"), name="one_membership_each_lead"
            ),
        ),
    ]
