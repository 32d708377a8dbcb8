"""Requeueing and cancelling jobs, with an entry in the admin's log for each."""

from typing import Any, NamedTuple

from django.contrib import messages
from django.contrib.admin.models import CHANGE, DELETION, LogEntry
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from alkstore._views import printable, shortened
from alkstore.django._admin.common import find_job, store_admin
from alkstore.django.models import AlkstoreJob
from alkstore_app.services.jobs.bulk import Action
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import job_row

_REFUSALS_NAMED = 5


class Change(NamedTuple):
    action: Action
    decide: transitions.Editor
    label: str
    past: str
    log_flag: int

    def applies_to(self, job: AlkstoreJob) -> bool:
        return self.decide(job_row(job.stored), store_admin().now()) is not None


REQUEUE = Change("requeue", transitions.requeue, "Requeue selected jobs", "Requeued", CHANGE)
CANCEL = Change("cancel", transitions.cancel, "Cancel selected jobs", "Cancelled", DELETION)
CHANGES: dict[str, Change] = {change.action: change for change in (REQUEUE, CANCEL)}


def permitted(model_admin: Any, request: HttpRequest) -> list[Change]:
    checks = {REQUEUE: model_admin.has_change_permission, CANCEL: model_admin.has_delete_permission}
    return [change for change, is_permitted in checks.items() if is_permitted(request)]


def apply(model_admin: Any, request: HttpRequest, change: Change, ids: list[str]) -> None:
    """Each job is changed and logged by itself, so that an error part of the way leaves a true log."""
    admin, changed, refusals = store_admin(), 0, []
    user_id: Any = request.user.pk
    # Oldest first, so that requeued jobs run in their old order.
    for job_id in sorted(set(ids), key=lambda digits: (len(digits), digits)):
        if (job := find_job(job_id)) is not None and admin.change_one(job.stored, change.action):
            logged: Any = [job]
            LogEntry.objects.log_actions(user_id, logged, change.log_flag, f"{change.past}.")
            changed += 1
        else:
            refusals.append(_why_not(change, job_id))
    if changed:
        model_admin.message_user(request, f"{change.past} {changed} job{pluralize(changed)}.", messages.SUCCESS)
    if (others := len(refusals) - _REFUSALS_NAMED) > 0:
        refusals[_REFUSALS_NAMED:] = [f"{others} more {pluralize(others, 'was,were')} left alone."]
    if refusals:
        model_admin.message_user(request, " ".join(refusals), messages.WARNING)


def no_such_job(job_id: str) -> str:
    return f"There is no job {printable(shortened(job_id, 30))}. It may have been cancelled, or be done and deleted."


def _why_not(change: Change, job_id: str) -> str:
    if (job := find_job(job_id)) is None:
        return no_such_job(job_id)
    if not change.applies_to(job):
        why = f"it is {job.stored.state}"
    elif change is REQUEUE and (holder := store_admin().unique_key_holder(job.stored)) is not None:
        why = f"job {holder} has its unique key and has not ended"
    else:
        why = "it changed at the same moment"
    return f"Job {job.id} was not {change.past.lower()}: {why}."
