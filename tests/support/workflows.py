"""Shorthands for reading workflows."""

TABLES = ("steps", "signals", "children", "awaited")


def names(handle):
    return [step.name for step in handle.steps()]


def outcome(handle):
    """The result of a job that must be done already."""
    job = handle.job()
    assert job.state == "done", (job, job.waiting_for, job.last_error)
    return handle.result()


def cause_of_death(handle):
    job = handle.job()
    assert job.state == "dead", (job, job.waiting_for, job.last_error)
    return job.last_error


def stored_rows(database):
    """How many rows the workflows' tables hold in all."""
    counts = " + ".join(f"(SELECT count(*) FROM {database.table(table)})" for table in TABLES)
    return database.execute(f"SELECT {counts}")[0][0]


def throw(error):
    raise error
