from typing import Any

from django.db import migrations
from django.utils import timezone


def add_first_versions(apps: Any, schema_editor: Any) -> None:
    """Make each model's saved match rules its version 1."""
    database = schema_editor.connection.alias
    setups = apps.get_model("crm_merge", "MatchSetup").objects.using(database)
    versions = apps.get_model("crm_merge", "MatchRuleVersion").objects.using(database)
    for setup in setups.filter(version=0).defer("statistics"):
        if setup.changed_at is None and setup.document is None:
            continue  # A scan made the row, and nobody has saved rules.
        versions.create(
            content_type_id=setup.content_type_id,
            number=1,
            document=setup.document,
            on_save=setup.on_save,
            on_save_confidence=setup.on_save_confidence,
            created_at=setup.changed_at or timezone.now(),
            created_by_id=setup.changed_by_id,
        )
        setups.filter(pk=setup.pk).update(version=1)


class Migration(migrations.Migration):
    dependencies = [("crm_merge", "0002_match_rule_versions")]

    operations = [migrations.RunPython(add_first_versions, migrations.RunPython.noop)]
