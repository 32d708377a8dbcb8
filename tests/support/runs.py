"""A workflow for the tests of the command and the dashboard."""

import alkstore

WEEK_S = 7 * 86_400


class Shop:
    """`fulfil` charges, waits for approval, ships its parcels and sleeps. `calls` lists the steps that really ran."""

    def __init__(self, database, clock=None):
        self.app = alkstore.App(database.url, clock=clock, **database.options)
        self.calls, self.lost_parcels = [], set()

        @self.app.task(name="ship", queue="parcels", max_attempts=1, done_retention_s=0)
        def ship(parcel: int) -> str:
            if parcel in self.lost_parcels:
                raise LookupError(f"parcel {parcel} is lost")
            return f"shipped {parcel}"

        @self.app.task(name="fulfil", queue="orders", done_retention_s=WEEK_S)
        def fulfil(parcels: int = 2, charges: int = 1, timeout: int | None = None, sleep: int = 0) -> str:
            job = alkstore.current_job()
            for number in range(charges):
                job.step("charge", self._charge, number)
            job.progress({"stage": "charged"})
            approval = job.receive("approval", timeout=timeout)
            job.join("shipped", job.spawn("ship", ship, [{"parcel": number} for number in range(parcels)]))
            if sleep:
                job.sleep("cool off", sleep)
            return f"approved by {approval}"

        self.fulfil = fulfil

    def _charge(self, number):
        self.calls.append(number)
        return {"receipt": number}

    def drain(self):
        self.app.drain(raise_errors=False)

    def waiting(self, task=None, **arguments):
        handle = (task or self.fulfil).enqueue(**arguments)
        self.drain()
        return handle

    def approved(self, task=None, **arguments):
        handle = (task or self.fulfil).enqueue(**arguments)
        handle.send("approval", "Zoë")
        self.drain()
        return handle

    def close(self):
        self.app.close()
