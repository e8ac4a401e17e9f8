"""Drop the tables and columns that held a second copy of each rule set's latest version.

Every save wrote the whole document to a `RuleVersion` in the same transaction, so nothing is lost.
"""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("crm_merge", "0005_other_problems_of_an_entry")]

    operations = [
        migrations.DeleteModel(name="FieldTag"),
        migrations.DeleteModel(name="Rule"),
        migrations.RemoveField(model_name="ruleset", name="default"),
        migrations.RemoveField(model_name="ruleset", name="survivor"),
        migrations.RemoveField(model_name="ruleset", name="where"),
    ]
