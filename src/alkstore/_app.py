"""`App`, bound to the engines."""

from alkstore._opening import find_engine
from alkstore_app.tasks.app import BaseApp


class App(BaseApp):
    """A set of tasks and consumers, and the database that their jobs and events live in."""

    _find_engine = staticmethod(find_engine)
