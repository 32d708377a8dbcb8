from django.core.mail import send_mail

from alkstore.django import app

from .models import Order


@app.task(queue="emails")
def confirm(order_id: int) -> None:
    order = Order.objects.get(id=order_id)
    send_mail(f"Order {order.id}", f"We are sending you {order.quantity}.", "shop@example.com", [order.email])
    order.confirmed = True
    order.save()
