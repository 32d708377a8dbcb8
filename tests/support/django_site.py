"""A copy of the Django project in tests/django_app/site, run by its own commands in processes of their own."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from tests.support.waiting import PATIENCE_S

SITE = Path(__file__).parents[1] / "django_app" / "site"


class Site:
    def __init__(self, folder):
        self.folder = Path(shutil.copytree(SITE, folder / "site"))
        self.settings = {"DATABASES": {}}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "ALKSTORE"))}
        self.env |= {"DJANGO_SETTINGS_MODULE": "settings", "no_proxy": "127.0.0.1"}

    @property
    def database(self):
        return self.settings["DATABASES"]["default"]

    def sqlite(self, name="site.db"):
        options = {"transaction_mode": "IMMEDIATE"}
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(self.folder / name), "OPTIONS": options}

    @staticmethod
    @contextmanager
    def postgres(server_url, admin):
        name, given = f"site_{uuid.uuid4().hex[:12]}", conninfo_to_dict(server_url)
        admin.execute(f"CREATE DATABASE {name}")
        login = {key.upper(): given[key] for key in ("host", "port", "user", "password") if key in given}
        yield {"ENGINE": "django.db.backends.postgresql", "NAME": name, "OPTIONS": {}, **login}
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _options(self):
        return {"cwd": self.folder, "env": self.env | {"SITE_SETTINGS": json.dumps(self.settings)}, "text": True}

    def python(self, *arguments, code=0):
        """The command's output and errors, in one text."""
        outcome = subprocess.run(
            [sys.executable, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=3 * PATIENCE_S,
            check=False,
            **self._options(),
        )
        assert outcome.returncode == code, outcome.stdout
        return outcome.stdout

    def manage(self, *arguments, code=0):
        return self.python("manage.py", *arguments, code=code)

    def shell(self, source, code=0):
        """Run Python with the project's tasks imported."""
        return self.python("-c", f"import django; django.setup()\nfrom notes.tasks import *\n{source}", code=code)

    @contextmanager
    def running(self, *arguments, **options):
        with subprocess.Popen([sys.executable, *arguments], **self._options(), **options) as process:
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(PATIENCE_S)
                finally:
                    process.kill()
