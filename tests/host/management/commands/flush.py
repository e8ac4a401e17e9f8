"""A quicker `flush`, which Django runs after each transactional test.

Django's own has PostgreSQL make new files for every table and index, and then inserts every
permission again. That takes longer than most tests.
"""

from django.apps import apps
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.commands import flush
from django.core.management.sql import emit_post_migrate_signal
from django.db import connections, transaction


class Command(flush.Command):
    def handle(self, *, database, **options):
        connection = connections[database]
        tables = set(connection.introspection.django_table_names(True, include_views=False))
        types = ContentType.objects.using(database).values_list("app_label", "model")
        if set(types) <= {(m._meta.app_label, m._meta.model_name) for m in apps.get_models()}:
            tables -= {ContentType._meta.db_table, Permission._meta.db_table}
        deletes = [f"DELETE FROM {connection.ops.quote_name(table)}" for table in sorted(tables)]
        with transaction.atomic(database), connection.cursor() as cursor:
            for sql in [";".join(deletes)] if connection.vendor == "postgresql" else deletes:
                cursor.execute(sql)
        emit_post_migrate_signal(0, False, database)
