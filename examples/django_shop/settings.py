import os

SECRET_KEY = "only an example"
INSTALLED_APPS = ["django_shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

if name := os.environ.get("PGDATABASE"):
    DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": name}}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "shop.db",
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},  # A transaction that has read cannot wait for the lock.
            "TEST": {"NAME": "test_shop.db"},  # alkstore cannot reach the default one, which is in memory.
        }
    }
