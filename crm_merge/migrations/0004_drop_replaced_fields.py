"""Drop the scans' old lease fields, and the second copy of each rule set's latest version.

Every save wrote the whole document to a `RuleVersion` in the same transaction, so nothing is lost.
"""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("crm_merge", "0003_fill_new_fields")]

    operations = [
        migrations.DeleteModel("FieldTag"),
        migrations.DeleteModel("Rule"),
        migrations.RemoveField("ruleset", "default"),
        migrations.RemoveField("ruleset", "survivor"),
        migrations.RemoveField("ruleset", "where"),
        migrations.RemoveField("scan", "attempts"),
        migrations.RemoveField("scan", "alive_at"),
    ]
