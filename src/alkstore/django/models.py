"""The model that gives jobs their permissions and their place in the admin. It has no table."""

from typing import Any

from django.db import models

import alkstore
from alkstore._views import printable


class _NoRows(models.Manager["AlkstoreJob"]):
    """`dumpdata` queries every model, even an unmanaged one. An empty queryset runs no SQL."""

    def get_queryset(self) -> models.QuerySet["AlkstoreJob"]:
        return super().get_queryset().none()


class AlkstoreJob(models.Model):
    """It has no `objects`. To query jobs, use `app.store.find_jobs`.

    `manage.py shell` imports every model by its name, so one named `Job` would hide a project's own.
    """

    id: "models.BigIntegerField[int, int]" = models.BigIntegerField(primary_key=True)
    stored: alkstore.Job[Any]

    no_rows = _NoRows()

    class Meta:
        managed = False
        verbose_name = "job"
        base_manager_name = "no_rows"
        default_permissions = ("view",)
        permissions = (("change_alkstorejob", "Can requeue job"), ("delete_alkstorejob", "Can cancel job"))

    def __str__(self) -> str:
        return f"Job {self.id} ({printable(self.stored.task or self.stored.queue)})"

    @classmethod
    def of(cls, stored: alkstore.Job[Any]) -> "AlkstoreJob":
        job = cls(id=stored.id)
        job.stored = stored
        return job
