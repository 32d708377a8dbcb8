import json
import os
import sys

SECRET_KEY = "only a test"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "notes.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["alkstore.django", "notes"]
globals().update(json.loads(os.environ["SITE_SETTINGS"]))

if os.environ.get("SITE_PSYCOPG2"):  # Django takes psycopg 3 if it can import it
    sys.modules["psycopg"] = None
    import django.db.backends.postgresql.base  # noqa: F401

    del sys.modules["psycopg"]
