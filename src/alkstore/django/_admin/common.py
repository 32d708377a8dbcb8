"""What the admin's pages share."""

from datetime import datetime

from django.utils import timezone

from alkstore.django._app import get_app
from alkstore.django.models import AlkstoreJob
from alkstore_app.admin import Admin
from alkstore_domain.errors import JobNotFound
from alkstore_domain.units import Micros, to_datetime


def store_admin() -> Admin:
    return Admin(get_app().store)


def find_job(job_id: str) -> AlkstoreJob | None:
    admin = store_admin()
    try:
        return AlkstoreJob.of(admin.job(int(job_id)))
    except (ValueError, JobNotFound):
        return None


def local_time(instant: datetime | Micros | None) -> str:
    """In Django's current time zone. Django's own formats leave out the seconds."""
    if instant is None:
        return ""
    at = instant if isinstance(instant, datetime) else to_datetime(instant)
    try:
        return f"{timezone.localtime(at):%Y-%m-%d %H:%M:%S}"
    except OverflowError:  # the last hours of the year 9999
        return f"{at:%Y-%m-%d %H:%M:%S} UTC"
