import asyncio
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import quote, urlencode

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connection, connections, transaction
from django.db.models import F

import alkstore

from .models import Order


def database_url() -> str:
    """Called at first use, so under the test runner it names the test database."""
    settings = connection.settings_dict
    if connection.vendor == "sqlite":
        return str(settings["NAME"])
    keys = {"dbname": "NAME", "host": "HOST", "port": "PORT", "user": "USER", "password": "PASSWORD"}
    given = {key: settings[name] for key, name in keys.items() if settings[name]}
    return "postgresql://?" + urlencode(given, quote_via=quote)


def like_a_request():
    """Gives each handler a working connection, and closes it afterwards, as Django does for a request."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return like_a_sync_request()
    return like_an_async_request()


@contextmanager
def like_a_sync_request():
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


@asynccontextmanager
async def like_an_async_request():
    # An async handler's queries run on another thread, which has the connection. This gives it one of its own.
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(connections.close_all)()


app = alkstore.App(database_url, around=like_a_request)


@app.task(queue="emails")
def confirm(order_id: int) -> None:
    with transaction.atomic():
        Order.objects.filter(id=order_id).update(confirmations=F("confirmations") + 1)
        alkstore.current_job().ack(tx=connection)  # Commits with the update, so it happens exactly once.


def place_order(email: str) -> Order:
    with transaction.atomic():
        order = Order.objects.create(email=email)
        confirm.using(tx=connection).enqueue(order.id)
    return order
