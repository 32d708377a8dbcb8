from asgiref.sync import async_to_sync, sync_to_async
from django.db import transaction
from django.http import HttpResponse
from django.urls import path

from .tasks import awrite, write


@transaction.atomic
def from_sync(request, text):
    write.enqueue(text)
    transaction.set_rollback("lost" in text)
    return HttpResponse()


async def from_async(request, text):
    @sync_to_async
    @transaction.atomic
    def in_transaction():
        async_to_sync(awrite.aenqueue)(text)
        transaction.set_rollback("lost" in text)

    await in_transaction()
    await awrite.aenqueue(f"{text}, outside")
    return HttpResponse()


urlpatterns = [path("sync/<text>", from_sync), path("async/<text>", from_async)]
