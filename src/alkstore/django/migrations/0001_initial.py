"""The model is unmanaged, so this makes no table. `_migrating.py` makes alkstore's own."""

import django.db.models.manager
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="AlkstoreJob",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
            options={
                "verbose_name": "job",
                "permissions": (("change_alkstorejob", "Can requeue job"), ("delete_alkstorejob", "Can cancel job")),
                "managed": False,
                "default_permissions": ("view",),
                "base_manager_name": "no_rows",
            },
            managers=[
                ("no_rows", django.db.models.manager.Manager()),
            ],
        ),
    ]
