from django.apps import AppConfig
from django.db.models.signals import post_migrate

import alkstore


def create_alkstore_tables(**kwargs):
    """The first open does it. On SQLite that cannot be inside `atomic`, which holds the write lock."""
    from .tasks import database_url

    alkstore.open(database_url()).close()


class ShopConfig(AppConfig):
    name = "django_shop"

    def ready(self):
        post_migrate.connect(create_alkstore_tables, sender=self)
