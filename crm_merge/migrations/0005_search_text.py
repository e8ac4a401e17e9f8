from typing import Any

import django.db.models.deletion
from django.db import migrations, models

COPIED = [
    "first_text",
    "other_texts",
    "owner_values",
    "owner_order",
    "source_values",
    "source_order",
]


def about_a_model() -> list[tuple[str, Any]]:
    key: Any = models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )
    content_type: Any = models.ForeignKey(
        db_constraint=False,
        db_index=False,
        on_delete=django.db.models.deletion.PROTECT,
        related_name="+",
        to="contenttypes.contenttype",
        verbose_name="model",
    )
    return [("id", key), ("content_type", content_type)]


class Migration(migrations.Migration):
    dependencies = [("crm_merge", "0004_drop_replaced_fields")]

    operations = [
        migrations.CreateModel(
            name="SearchSetup",
            fields=[
                *about_a_model(),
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
            fields=[*about_a_model(), ("set_id", models.BigIntegerField())],
            options={"default_permissions": ()},
        ),
        *(
            migrations.AddField(
                model_name="duplicateset",
                name=name,
                field=models.TextField(blank=True, editable=False, null=True),
            )
            for name in COPIED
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
        *(
            migrations.AddIndex(
                model_name="duplicateset",
                index=models.Index(
                    condition=models.Q(("state", "open")),
                    fields=["content_type", f"{facet}_order", "id"],
                    name=f"crm_merge_set_{facet}",
                ),
            )
            for facet in ("owner", "source")
        ),
    ]
