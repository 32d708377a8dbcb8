import os

from psycopg.conninfo import conninfo_to_dict

_URL = os.environ["BENCH_URL"]
_APP, _BACKEND = {
    "alkstore": ("alkstore.django", "alkstore.django.Backend"),
    "django-tasks-db": ("django_tasks_db", "django_tasks_db.DatabaseBackend"),
}[os.environ["BENCH_LIBRARY"]]

SECRET_KEY = "only a benchmark"
INSTALLED_APPS = [_APP, "bench.django_site"]
TASKS = {"default": {"BACKEND": _BACKEND}}

if _URL.startswith("postgresql:"):
    _options = conninfo_to_dict(_URL)
    _database = {"ENGINE": "django.db.backends.postgresql", "NAME": _options.pop("dbname")}
else:
    _options = {"transaction_mode": "IMMEDIATE", "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"}
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": _URL}
DATABASES = {"default": {**_database, "OPTIONS": _options, "CONN_MAX_AGE": None}}
