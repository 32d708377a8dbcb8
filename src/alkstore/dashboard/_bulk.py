"""The changes that can be made to every job that matches a search, and the words for each."""

from typing import NamedTuple

from alkstore_app.services.jobs.bulk import Action


class BulkChange(NamedTuple):
    """A list offers it when it shows one of `states`. `button` and `report` have a place for the number of jobs."""

    action: Action
    states: tuple[str, ...]
    label: str
    button: str
    report: str
    warning: str
    deletes: bool = False


BULK_CHANGES = {
    "requeue": BulkChange(
        "requeue",
        ("dead",),
        label="Requeue all that match",
        button="Requeue {}",
        report="Requeued {}.",
        warning="Each starts afresh, unless a live job has its unique key.",
    ),
    "run-now": BulkChange(
        "run_now",
        ("scheduled",),
        label="Run all that match now",
        button="Run {} now",
        report="Made {} due now.",
        warning="Each becomes due at once. Workflows that are waiting are left alone.",
    ),
    "cancel": BulkChange(
        "cancel",
        ("pending", "ready", "scheduled", "waiting", "processing"),
        label="Cancel all that match",
        button="Cancel {}",
        report="Cancelled {}. A sync task that had started may go on to its end.",
        warning="Each is deleted, which cannot be undone. A sync task that has started may go on to its end.",
        deletes=True,
    ),
    "purge": BulkChange(
        "purge",
        ("done", "dead"),
        label="Delete all that match",
        button="Delete {}",
        report="Deleted {}.",
        warning="This cannot be undone.",
        deletes=True,
    ),
}
