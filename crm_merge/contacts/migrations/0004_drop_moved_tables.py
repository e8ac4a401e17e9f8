from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("contacts", "0003_move_stored_data")]

    operations = [
        migrations.DeleteModel("ImportedRow"),
        migrations.DeleteModel("ImportedFile"),
        migrations.DeleteModel("UploadPart"),
        migrations.DeleteModel("Upload"),
    ]
