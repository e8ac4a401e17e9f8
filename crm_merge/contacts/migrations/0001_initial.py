import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import crm_merge.contacts.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Campaign",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255, unique=True, verbose_name="name")),
            ],
            options={
                "verbose_name": "campaign",
                "verbose_name_plural": "campaigns",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="CustomField",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="What rules and files call this field. It cannot be changed later.",
                        max_length=100,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z][a-z0-9_]*\\Z",
                                "Use small letters, digits and underscores, starting with a letter.",
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                ("label", models.CharField(max_length=255, verbose_name="label")),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("text", "Text"),
                            ("integer", "Whole number"),
                            ("decimal", "Decimal number"),
                            ("boolean", "Yes or no"),
                            ("date", "Date"),
                            ("datetime", "Date and time"),
                            ("list", "List"),
                        ],
                        default="text",
                        max_length=10,
                        verbose_name="type",
                    ),
                ),
            ],
            options={
                "verbose_name": "custom field",
                "verbose_name_plural": "custom fields",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="ImportedFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255, verbose_name="file")),
                ("source", models.CharField(max_length=255, verbose_name="source")),
                ("digest", models.CharField(editable=False, max_length=64)),
                ("columns", models.JSONField(editable=False)),
                (
                    "imported_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="imported"
                    ),
                ),
            ],
            options={
                "verbose_name": "imported file",
                "verbose_name_plural": "imported files",
            },
        ),
        migrations.CreateModel(
            name="Contact",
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
                (
                    "reports_to",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="reports",
                        to="contacts.contact",
                        verbose_name="reports to",
                    ),
                ),
            ],
            options={
                "verbose_name": "contact",
                "verbose_name_plural": "contacts",
            },
        ),
        migrations.CreateModel(
            name="CampaignMembership",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("status", models.CharField(blank=True, max_length=255, verbose_name="status")),
                (
                    "campaign",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="contacts.campaign",
                        verbose_name="campaign",
                    ),
                ),
                (
                    "contact",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="campaign_memberships",
                        to="contacts.contact",
                        verbose_name="contact",
                    ),
                ),
            ],
            options={
                "verbose_name": "campaign membership",
                "verbose_name_plural": "campaign memberships",
            },
        ),
        migrations.CreateModel(
            name="Activity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("call", "Call"),
                            ("email", "Email"),
                            ("meeting", "Meeting"),
                            ("task", "Task"),
                            ("note", "Note"),
                        ],
                        default="note",
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("subject", models.CharField(blank=True, max_length=500, verbose_name="subject")),
                ("author", models.CharField(blank=True, max_length=255, verbose_name="author")),
                (
                    "occurred_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="when"),
                ),
                (
                    "contact",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="activities",
                        to="contacts.contact",
                        verbose_name="contact",
                    ),
                ),
            ],
            options={
                "verbose_name": "activity",
                "verbose_name_plural": "activities",
            },
        ),
        migrations.CreateModel(
            name="ImportedRow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("original_contact_id", models.BigIntegerField(editable=False)),
                ("line", models.PositiveIntegerField(verbose_name="line")),
                ("source", models.CharField(max_length=255, verbose_name="source")),
                ("key", models.CharField(max_length=255, verbose_name="external id")),
                ("values", models.JSONField(editable=False)),
                (
                    "contact",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="imported_rows",
                        to="contacts.contact",
                        verbose_name="contact",
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rows",
                        to="contacts.importedfile",
                        verbose_name="file",
                    ),
                ),
            ],
            options={
                "verbose_name": "imported row",
                "verbose_name_plural": "imported rows",
            },
        ),
        migrations.CreateModel(
            name="Opportunity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=500, verbose_name="name")),
                ("stage", models.CharField(blank=True, max_length=255, verbose_name="stage")),
                (
                    "amount",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=14,
                        null=True,
                        verbose_name="amount",
                    ),
                ),
                ("close_date", models.DateField(blank=True, null=True, verbose_name="close date")),
                (
                    "contact",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="opportunities",
                        to="contacts.contact",
                        verbose_name="contact",
                    ),
                ),
            ],
            options={
                "verbose_name": "opportunity",
                "verbose_name_plural": "opportunities",
            },
        ),
        migrations.AddIndex(
            model_name="contact",
            index=models.Index(fields=["external_id"], name="contact_external_id"),
        ),
        migrations.AddConstraint(
            model_name="campaignmembership",
            constraint=models.UniqueConstraint(
                fields=("campaign", "contact"), name="one_membership_each"
            ),
        ),
        migrations.AddConstraint(
            model_name="importedrow",
            constraint=models.UniqueConstraint(fields=("key", "source"), name="one_row_per_id"),
        ),
    ]
