"""`App`, bound to the engines."""

from alkstore._open import find_engine
from alkstore_app.app import BaseApp
from alkstore_app.tasks.provider import Url
from alkstore_domain.ports.engine import Engine
from alkstore_domain.store.settings import Settings


class App(BaseApp):
    """A set of tasks and consumers, and the database that their jobs and events live in."""

    @staticmethod
    def _find_engine(url: Url, settings: Settings) -> Engine:
        return find_engine(url, settings)
