"""What `alkstore worker shop.tasks:app` runs."""

import json
import os
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.request import Request, urlopen

from sqlalchemy import select

import alkstore

from .models import DATABASE_URL, Order, Sales, Session, engine


@dataclass
class OrderPlaced:
    product: str
    quantity: int


@contextmanager
def lifespan():
    try:
        yield
    finally:
        engine.dispose()


app = alkstore.App(DATABASE_URL, lifespan=lifespan)


@app.outbox("webhooks")
def post_webhook(claim: alkstore.Claim) -> None:
    if not (url := os.environ.get("WEBHOOK_URL")):
        print("webhook:", claim.payload)
        return
    headers = {"Content-Type": "application/json", "Idempotency-Key": str(claim.id)}
    urlopen(Request(url, json.dumps(claim.payload).encode(), headers), timeout=10).close()


@app.task(queue="emails", max_attempts=5, time_limit_s=60)
def confirm(order_id: int, email: str) -> None:
    print(f"to {email}: order {order_id} is confirmed")  # An email goes at least once.
    with Session.begin() as session:
        session.get_one(Order, order_id).confirmed = True


@app.consumer("orders", name="sales")
def count_sale(event: alkstore.StreamEvent[OrderPlaced]) -> None:
    sale = event.payload
    with Session.begin() as session:
        sales = session.get(Sales, sale.product) or Sales(product=sale.product, quantity=0)
        sales.quantity += sale.quantity
        session.add(sales)
        alkstore.current_job().ack(tx=session)  # The offset commits with the total, so a sale counts exactly once.


@app.task(schedule="0 3 * * *", tz="Europe/Berlin")
def report() -> None:
    with Session.begin() as session:
        totals = {sales.product: sales.quantity for sales in session.scalars(select(Sales))}
        app.store.outbox("webhooks").enqueue({"sales": totals}, tx=session)
        alkstore.current_job().ack(tx=session)
