"""What every request shares: the store and the dashboard's options."""

import threading
from typing import Any

from attrs import evolve
from starlette.exceptions import HTTPException
from starlette.requests import Request

from alkstore._open import reopen
from alkstore.dashboard._masking import Mask, masked, masked_run
from alkstore_app.admin import Admin
from alkstore_app.api.store import Store, runtime_of
from alkstore_domain.errors import Closed
from alkstore_domain.jobs.job import Job, job_row
from alkstore_domain.monitoring.runs import RunRecord


class Dashboard:
    def __init__(self, store: Store, mask: Mask | None, *, read_only: bool) -> None:
        self.mask = mask
        # A key may quote a masked argument, and away from its job there is no telling whether it does.
        self.may_name_keys = mask is None
        self.read_only = read_only
        self._given = store
        self._admin = Admin(store)
        self._reopening = threading.Lock()

    def admin(self) -> Admin:
        """A store closes for good when its SQLite file is moved. The dashboard then opens one of its own."""
        with self._reopening:
            try:
                runtime_of(self._admin.store).engine.check_open()
            except Closed:
                if runtime_of(self._given).closed_by_owner:
                    raise
                self._admin = Admin(reopen(self._given))
            return self._admin

    def listed(self, job: Job[Any]) -> Job[Any]:
        """The job as a list may show it."""
        return job if self.mask is None else evolve(job, row=masked(job_row(job), self.mask))

    def run(self, job: Job[Any]) -> tuple[Job[Any], RunRecord]:
        """The job, and its steps and signals, as its own page may show them."""
        run = self.admin().run_record(job)
        if self.mask is not None:
            run = masked_run(run, self.mask)
        return evolve(job, row=run.job), run


def dashboard_of(request: Request) -> Dashboard:
    dashboard: Dashboard = request.app.state.dashboard
    return dashboard


def admin_of(request: Request) -> Admin:
    return dashboard_of(request).admin()


def number(label: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise HTTPException(400, f"{label} must be a whole number.") from None


def job_id_of(request: Request) -> int:
    return number("The job's id", request.query_params.get("id", ""))
