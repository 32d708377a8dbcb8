"""What "alkstore.django" in `INSTALLED_APPS` sets up."""

import django
from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import post_migrate, pre_migrate
from django.utils.module_loading import autodiscover_modules

from alkstore.django._checks import check
from alkstore.django._migrating import empty_test_tables, migrate


class AlkstoreConfig(AppConfig):
    name = "alkstore.django"
    label = "alkstore"
    verbose_name = "alkstore"

    def ready(self) -> None:
        checks.register(check)
        pre_migrate.connect(migrate, sender=self)
        post_migrate.connect(empty_test_tables, sender=self)
        autodiscover_modules("tasks")
        if django.VERSION >= (6, 0):
            from django.tasks import task_backends

            task_backends.all()  # each of our backends joins the app as it is made, even if it has no task yet
