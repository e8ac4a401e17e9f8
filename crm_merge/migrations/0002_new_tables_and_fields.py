import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
        ("contenttypes", "0002_remove_content_type_name"),
        ("crm_merge", "0001_initial"),
    ]

    operations = [
        # The old tables change first, since each operation takes longer the more models there are.
        migrations.AddField(
            model_name="duplicateset",
            name="assigned_to",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="assigned to",
            ),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="decided_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="decided"),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="dismissal_reason",
            field=models.CharField(blank=True, max_length=200, verbose_name="reason"),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="was_split",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="matchsetup",
            name="indexed_digest",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="matchsetup",
            name="indexed_until",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="matchsetup",
            name="sampled",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="matchsetup",
            name="version",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="matchsetup",
            name="written_in_bulk",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="merge",
            name="converted_in",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="crm_merge.merge",
            ),
        ),
        migrations.AddField(
            model_name="merge",
            name="kind",
            field=models.CharField(
                choices=[("merge", "Merge"), ("convert", "Conversion"), ("link", "Link")],
                default="merge",
                max_length=10,
                verbose_name="kind",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="action",
            field=models.CharField(
                choices=[("merge", "Merge"), ("convert", "Conversion"), ("link", "Link")],
                default="merge",
                max_length=10,
                verbose_name="action",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="filtered_out",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="match_content_type",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="contenttypes.contenttype",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="scan",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="crm_merge.scan",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="step",
            field=models.PositiveSmallIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="where",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="runentry",
            name="other_problems",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="runundo",
            name="notes",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="scan",
            name="expired_leases",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="scan",
            name="lease",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="scan",
            name="lease_until",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="scan",
            name="matches_closed",
            field=models.PositiveIntegerField(
                db_default=0, default=0, verbose_name="closed matches"
            ),
        ),
        migrations.AddField(
            model_name="scan",
            name="matches_opened",
            field=models.PositiveIntegerField(db_default=0, default=0, verbose_name="new matches"),
        ),
        migrations.AddField(
            model_name="scan",
            name="nudges",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="scan",
            name="where",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AlterField(
            model_name="scan",
            name="stage",
            field=models.CharField(
                blank=True,
                choices=[
                    ("read", "Reading records"),
                    ("compare", "Comparing"),
                    ("sets", "Storing sets"),
                    ("across", "Matching against other models"),
                    ("keys", "Storing match keys"),
                ],
                max_length=10,
                verbose_name="stage",
            ),
        ),
        migrations.AddIndex(
            model_name="duplicateset",
            index=models.Index(
                condition=models.Q(("assigned_to__isnull", False)),
                fields=["assigned_to", "content_type", "state"],
                name="crm_merge_set_assigned",
            ),
        ),
        migrations.AddIndex(
            model_name="merge",
            index=models.Index(
                condition=models.Q(("converted_in__isnull", False)),
                fields=["converted_in"],
                name="crm_merge_merge_converted",
            ),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="first_text",
            field=models.TextField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="other_texts",
            field=models.TextField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="owner_values",
            field=models.TextField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="owner_order",
            field=models.TextField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="source_values",
            field=models.TextField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="duplicateset",
            name="source_order",
            field=models.TextField(blank=True, editable=False, null=True),
        ),
        migrations.AddIndex(
            model_name="duplicateset",
            index=models.Index(
                condition=models.Q(
                    ("first_text__isnull", True),
                    ("state__in", ("open", "queued", "merging", "held")),
                ),
                fields=["content_type", "id"],
                name="crm_merge_set_not_copied",
            ),
        ),
        migrations.AddIndex(
            model_name="duplicateset",
            index=models.Index(
                condition=models.Q(("state", "open")),
                fields=["content_type", "owner_order", "id"],
                name="crm_merge_set_owner",
            ),
        ),
        migrations.AddIndex(
            model_name="duplicateset",
            index=models.Index(
                condition=models.Q(("state", "open")),
                fields=["content_type", "source_order", "id"],
                name="crm_merge_set_source",
            ),
        ),
        migrations.AddField(
            model_name="scan",
            name="plan",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="scan",
            name="restarts",
            field=models.PositiveSmallIntegerField(db_default=0, default=0),
        ),
        migrations.CreateModel(
            name="SearchSetup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                ("fields_digest", models.CharField(max_length=64)),
                ("checked_to", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("content_type",), name="crm_merge_search_one_setup"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SetEdit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                ("set_id", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ScanPart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("expired_leases", models.PositiveSmallIntegerField(default=0)),
                ("nudges", models.PositiveIntegerField(default=0)),
                ("phase", models.CharField(max_length=20)),
                ("number", models.PositiveIntegerField()),
                ("result", models.PositiveBigIntegerField(default=0)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "scan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="crm_merge.scan",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scan", "phase", "number"), name="crm_merge_scan_part"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ScanPiece",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=20)),
                ("receiver", models.PositiveIntegerField()),
                ("sender", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
                (
                    "scan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pieces",
                        to="crm_merge.scan",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scan", "name", "receiver", "sender"), name="crm_merge_scan_piece"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="CleanUp",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("expired_leases", models.PositiveSmallIntegerField(default=0)),
                ("nudges", models.PositiveIntegerField(default=0)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="started by",
                    ),
                ),
                ("user_name", models.TextField(blank=True, verbose_name="started by")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="started"),
                ),
                ("touched_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "finished_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="finished"),
                ),
                ("problem", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Waiting for a worker"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("stopped", "Stopped"),
                            ("interrupted", "Interrupted"),
                            ("cancelled", "Cancelled"),
                            ("done", "Done"),
                        ],
                        default="queued",
                        max_length=12,
                        verbose_name="state",
                    ),
                ),
                ("planned_steps", models.JSONField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("review", "Reviewed set"),
                            ("bulk", "Bulk merge"),
                            ("schedule", "Scheduled merge"),
                        ],
                        default="bulk",
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200, verbose_name="name")),
                ("series", models.TextField()),
                ("message_id", models.TextField(blank=True)),
                ("in_process", models.BooleanField(default=False)),
                (
                    "confidence",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("certain", "Certain"),
                            ("likely", "Likely"),
                            ("possible", "Possible"),
                        ],
                        default="certain",
                        max_length=10,
                        verbose_name="confidence",
                    ),
                ),
                ("takes_approved", models.BooleanField(default=True)),
                ("scan_first", models.BooleanField(default=True)),
                ("where", models.JSONField(blank=True, default=list)),
                ("max_sets", models.PositiveIntegerField(blank=True, null=True)),
                ("max_set_size", models.PositiveIntegerField(blank=True, null=True)),
                ("dry_run", models.BooleanField(default=False, verbose_name="dry run")),
                ("notify", models.JSONField(blank=True, default=list)),
                ("site_url", models.TextField(blank=True)),
            ],
            options={
                "verbose_name": "clean-up",
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["finished_at"], name="crm_merge_clean_up_finished")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("finished_at", None)),
                        fields=("series",),
                        name="crm_merge_clean_up_no_overlap",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("message_id", ""), _negated=True),
                        fields=("message_id",),
                        name="crm_merge_clean_up_one_per_message",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="CrossMatch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "match_content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="matching model",
                    ),
                ),
                ("key", models.TextField()),
                ("match_key", models.TextField()),
                (
                    "action",
                    models.CharField(
                        choices=[("convert", "Convert"), ("link", "Link")],
                        max_length=10,
                        verbose_name="action",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("held", "Held"),
                            ("converted", "Converted"),
                            ("linked", "Linked"),
                            ("dismissed", "Not a match"),
                            ("undone", "Undone"),
                            ("closed", "Closed"),
                        ],
                        default="open",
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                (
                    "confidence",
                    models.CharField(
                        choices=[
                            ("certain", "Certain"),
                            ("likely", "Likely"),
                            ("possible", "Possible"),
                        ],
                        max_length=10,
                        verbose_name="confidence",
                    ),
                ),
                ("score", models.FloatField(blank=True, null=True, verbose_name="score")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="found"),
                ),
                (
                    "changed_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="changed"),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="decided by",
                    ),
                ),
                ("problems", models.JSONField(blank=True, default=list)),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="matches",
                        to="crm_merge.run",
                    ),
                ),
                (
                    "merge",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="matches",
                        to="crm_merge.merge",
                    ),
                ),
            ],
            options={
                "verbose_name": "match",
                "verbose_name_plural": "matches",
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        fields=["content_type", "state", "id"], name="crm_merge_cross_state"
                    ),
                    models.Index(
                        fields=["match_content_type", "match_key"], name="crm_merge_cross_match"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("content_type", "key", "match_content_type", "match_key"),
                        name="crm_merge_cross_one_pair",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="CrossMatchSetup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "match_content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="matching model",
                    ),
                ),
                ("rules_digest", models.CharField(blank=True, max_length=64)),
                ("records", models.PositiveIntegerField(default=0)),
                ("statistics", models.BinaryField(default=b"")),
                ("statistics_digest", models.CharField(blank=True, max_length=64)),
                ("scanned_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("content_type", "match_content_type"),
                        name="crm_merge_cross_one_setup",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="FollowUp",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "merge",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="crm_merge.merge",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255, verbose_name="name")),
                ("key", models.TextField(editable=False, unique=True)),
                ("is_file_name", models.BooleanField(default=False, editable=False)),
            ],
            options={
                "verbose_name": "source",
                "verbose_name_plural": "sources",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="KeptFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "merge",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="crm_merge.merge",
                    ),
                ),
                ("field", models.TextField()),
                ("name", models.TextField(db_index=True)),
                ("delete_requested", models.BooleanField(default=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="MatchRuleVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("document", models.JSONField(blank=True, null=True)),
                (
                    "on_save",
                    models.CharField(
                        choices=[
                            ("off", "Off"),
                            ("report", "Report"),
                            ("alert", "Alert"),
                            ("block", "Block"),
                        ],
                        max_length=10,
                        verbose_name="on save",
                    ),
                ),
                (
                    "on_save_confidence",
                    models.CharField(
                        choices=[
                            ("certain", "Certain"),
                            ("likely", "Likely"),
                            ("possible", "Possible"),
                        ],
                        max_length=10,
                        verbose_name="from confidence",
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=200, verbose_name="note")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="saved"),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="saved by",
                    ),
                ),
            ],
            options={
                "verbose_name": "match rule version",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("content_type", "number"), name="crm_merge_match_version_number"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("comment", "Comment"), ("choices", "Saved choices")],
                        max_length=10,
                    ),
                ),
                (
                    "duplicate_set",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="crm_merge.duplicateset",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="written by",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="written"),
                ),
                ("content", models.TextField()),
            ],
            options={
                "verbose_name": "review note",
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["kind", "created_at"], name="crm_merge_note_expiry")
                ],
            },
        ),
        migrations.CreateModel(
            name="RuleChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                ("before", models.JSONField()),
                ("last_set", models.BigIntegerField()),
                ("checked_until", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SetCause",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "duplicate_set",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="causes",
                        to="crm_merge.duplicateset",
                    ),
                ),
                (
                    "merge",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="revealed",
                        to="crm_merge.merge",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("duplicate_set", "merge"), name="crm_merge_cause_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SpotCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="drawn by",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="drawn"),
                ),
                ("population", models.PositiveIntegerField()),
                ("set_ids", models.JSONField()),
            ],
            options={
                "verbose_name": "spot check",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "duplicate_set",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="visits",
                        to="crm_merge.duplicateset",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("until", models.DateTimeField()),
                ("page", models.CharField(blank=True, max_length=32)),
            ],
            options={
                "verbose_name": "open review page",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="CleanUpUndo",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("expired_leases", models.PositiveSmallIntegerField(default=0)),
                ("nudges", models.PositiveIntegerField(default=0)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="started by",
                    ),
                ),
                ("user_name", models.TextField(blank=True, verbose_name="started by")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="started"),
                ),
                ("touched_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "finished_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="finished"),
                ),
                ("problem", models.TextField(blank=True)),
                (
                    "clean_up",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="undo",
                        to="crm_merge.cleanup",
                    ),
                ),
                ("reached", models.PositiveSmallIntegerField(blank=True, null=True)),
                ("total", models.PositiveIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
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
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                ("name", models.CharField(max_length=255, verbose_name="file")),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="files",
                        to="crm_merge.source",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="imported by",
                    ),
                ),
                (
                    "imported_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="imported"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("same_as", models.BigIntegerField(null=True)),
                ("columns", models.JSONField(default=list)),
                ("labels", models.JSONField(default=list)),
                ("names", models.JSONField(default=list)),
                ("links", models.JSONField(default=dict)),
                ("as_of", models.DateTimeField(null=True)),
                ("is_complete", models.BooleanField(default=False)),
                ("tag_separator", models.CharField(blank=True, max_length=5)),
                ("formats", models.JSONField(default=dict)),
                ("row_ranges", models.JSONField(default=list)),
                ("counts", models.JSONField(default=dict)),
                ("proposed_rules", models.JSONField(default=list)),
                ("new_fields", models.JSONField(default=list)),
                ("mapping_before", models.JSONField(null=True)),
                ("mapping_owner", models.TextField(blank=True)),
                ("can_undo", models.BooleanField(default=True)),
                ("undone_at", models.DateTimeField(blank=True, null=True, verbose_name="undone")),
                (
                    "undone_by",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="undone by",
                    ),
                ),
            ],
            options={
                "verbose_name": "import",
                "verbose_name_plural": "imports",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SourceMapping",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mappings",
                        to="crm_merge.source",
                    ),
                ),
                ("owner", models.TextField(blank=True)),
                ("targets", models.JSONField(default=dict)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("source", "content_type", "owner"), name="crm_merge_one_mapping"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="NotedRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "note",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="records",
                        to="crm_merge.note",
                    ),
                ),
                ("key", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["content_type", "key"], name="crm_merge_noted_key")
                ],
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
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rows",
                        to="crm_merge.source",
                    ),
                ),
                ("key", models.CharField(max_length=255, verbose_name="external id")),
                ("canonical_key", models.CharField(max_length=255)),
                ("key_erased", models.BooleanField(default=False)),
                ("scope", models.TextField(blank=True)),
                ("record_key", models.TextField()),
                ("is_adopted", models.BooleanField(default=False)),
                ("after_merge", models.BigIntegerField(default=0)),
                (
                    "file",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rows",
                        to="crm_merge.importedfile",
                    ),
                ),
                ("line", models.PositiveIntegerField(verbose_name="row")),
                ("values", models.JSONField()),
                ("cells", models.JSONField(null=True)),
                ("digests", models.JSONField(null=True)),
                ("fingerprint", models.BigIntegerField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("live", "Live"),
                            ("inactive", "Inactive or archived"),
                            ("missing", "Missing from a complete file"),
                            ("converted", "Converted"),
                            ("merged", "Merged into another"),
                            ("deleted", "Deleted"),
                        ],
                        default="live",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("record_type", models.CharField(blank=True, max_length=20)),
                ("unapplied", models.JSONField(null=True)),
                ("edited", models.JSONField(null=True)),
                ("waiting", models.JSONField(null=True)),
            ],
            options={
                "verbose_name": "imported row",
                "verbose_name_plural": "imported rows",
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["canonical_key"], name="crm_merge_row_key"),
                    models.Index(fields=["record_key"], name="crm_merge_row_record"),
                    models.Index(
                        condition=models.Q(("waiting__isnull", False)),
                        fields=["content_type", "id"],
                        name="crm_merge_row_waiting",
                    ),
                    models.Index(
                        condition=models.Q(("key_erased", True)),
                        fields=["content_type"],
                        name="crm_merge_row_erased",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="ImportUndo",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("expired_leases", models.PositiveSmallIntegerField(default=0)),
                ("nudges", models.PositiveIntegerField(default=0)),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="undos",
                        to="crm_merge.importedfile",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("previewing", "Previewing"),
                            ("ready", "Ready to undo"),
                            ("queued", "Undoing"),
                            ("done", "Undone"),
                            ("failed", "Refused"),
                        ],
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                ("report", models.JSONField(default=dict)),
                ("touched_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name": "undo of an import",
                "verbose_name_plural": "undos of imports",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("file", "user"), name="crm_merge_one_import_undo"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("expired_leases", models.PositiveSmallIntegerField(default=0)),
                ("nudges", models.PositiveIntegerField(default=0)),
                ("name", models.CharField(max_length=255, verbose_name="file")),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Not previewed yet"),
                            ("previewing", "Previewing"),
                            ("ready", "Ready to import"),
                            ("queued", "Queued"),
                            ("running", "Importing"),
                            ("stored", "Imported, not scanned yet"),
                            ("done", "Imported"),
                            ("failed", "Refused"),
                        ],
                        default="draft",
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                ("guesses_model", models.BooleanField(default=False)),
                ("options", models.JSONField(default=dict)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("sample", models.JSONField(default=dict)),
                ("report", models.JSONField(default=dict)),
                ("percent", models.PositiveSmallIntegerField(default=0)),
                (
                    "file",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="crm_merge.importedfile",
                    ),
                ),
                (
                    "scan",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="crm_merge.scan",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="uploaded"
                    ),
                ),
                ("touched_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name": "upload",
                "verbose_name_plural": "uploads",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="FormerId",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "row",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="former_ids",
                        to="crm_merge.importedrow",
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="crm_merge.importedfile",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("key", "row"), name="crm_merge_former_id")
                ],
            },
        ),
        migrations.CreateModel(
            name="ImportChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_type",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="contenttypes.contenttype",
                        verbose_name="model",
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="crm_merge.importedfile",
                    ),
                ),
                (
                    "row",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="crm_merge.importedrow",
                    ),
                ),
                ("row_before", models.JSONField(default=dict)),
                ("record_key", models.TextField(blank=True)),
                ("merge_id", models.BigIntegerField(null=True)),
                ("before", models.TextField(blank=True)),
                ("after", models.TextField(blank=True)),
                ("is_creation", models.BooleanField(default=False)),
                ("echoed", models.JSONField(null=True)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["record_key"], name="crm_merge_change_record"),
                    models.Index(
                        condition=models.Q(("merge_id__isnull", False)),
                        fields=["merge_id"],
                        name="crm_merge_change_merge",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RowRemark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="remarks",
                        to="crm_merge.upload",
                    ),
                ),
                (
                    "undo",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="remarks",
                        to="crm_merge.importundo",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("problem", "Problems"),
                            ("left_out", "Rows that describe nobody"),
                            ("not_applied", "Changes that are not applied"),
                            ("overwritten", "Changes that are worth checking"),
                            ("kept", "What stays as it is"),
                        ],
                        max_length=12,
                    ),
                ),
                ("line", models.PositiveIntegerField(verbose_name="row")),
                ("who", models.TextField()),
                ("column", models.TextField()),
                ("cause", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="UploadPart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="crm_merge.upload",
                    ),
                ),
                ("data", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="run",
            name="clean_up",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="runs",
                to="crm_merge.cleanup",
            ),
        ),
        migrations.AddField(
            model_name="runentry",
            name="match",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="crm_merge.crossmatch",
            ),
        ),
    ]
