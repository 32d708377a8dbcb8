from alkstore.django import app

from .models import Order


@app.task(queue="emails")
def confirm(order_id: int) -> None:
    order = Order.objects.get(id=order_id)
    print(f"To: {order.email}. We are sending you {order.quantity}.")  # A real shop would send mail.
    order.confirmed = True
    order.save()
