"""`App`, bound to the engines."""

from alkstore._open import find_engine
from alkstore_app.app import BaseApp


class App(BaseApp):
    """A set of tasks and consumers, and the database that their jobs and events live in."""

    _find_engine = staticmethod(find_engine)
