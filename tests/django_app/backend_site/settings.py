import json
import os

SECRET_KEY = "only a test"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "alkstore.django", "chores"]

# The test gives DATABASES and TASKS, and whatever else it changes.
globals().update(json.loads(os.environ["SITE_SETTINGS"]))
