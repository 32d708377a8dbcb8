from django.db import transaction
from django.http import JsonResponse
from django.views.decorators.csrf import csrf_exempt

from .models import Order
from .tasks import confirm

IN_STOCK = 10


@csrf_exempt
@transaction.atomic
def place_order(request):
    order = Order.objects.create(email=request.POST["email"], quantity=int(request.POST["quantity"]))
    confirm.enqueue(order.id)
    if order.quantity > IN_STOCK:
        transaction.set_rollback(True)  # The job goes with the order.
        return JsonResponse({"error": "out of stock"}, status=409)
    return JsonResponse({"order": order.id}, status=201)
