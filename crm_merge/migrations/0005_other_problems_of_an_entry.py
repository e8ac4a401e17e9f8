from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("crm_merge", "0004_kept_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="runentry",
            name="other_problems",
            field=models.JSONField(blank=True, null=True),
        ),
    ]
