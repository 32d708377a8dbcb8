"""What `uvicorn shop.web:api` serves."""

from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, PositiveInt
from sqlalchemy import select

from .models import Order, Sales, Session, engine
from .tasks import OrderPlaced, app, confirm


class NewOrder(BaseModel):
    email: str
    product: str
    quantity: PositiveInt


@asynccontextmanager
async def lifespan(api: FastAPI):
    app.open()  # The first open creates alkstore's tables, so it comes before any transaction of ours.
    yield
    await app.aclose()
    engine.dispose()


api = FastAPI(lifespan=lifespan)


@api.post("/orders", status_code=201)
def place_order(new: NewOrder) -> dict[str, int]:
    with Session.begin() as session:  # All four writes commit, or none.
        order = Order(email=new.email)
        session.add(order)
        session.flush()
        confirm.using(tx=session).enqueue(order.id, order.email)
        app.store.stream("orders").publish(OrderPlaced(new.product, new.quantity), tx=session)
        app.store.outbox("webhooks").enqueue({"order": order.id}, tx=session, order_key="orders", skip_if_dead=True)
        if new.email.endswith("@declined.example"):  # Stands in for a payment that fails at the last moment.
            raise HTTPException(402, "card declined")
        return {"id": order.id}


@api.get("/orders")
def list_orders() -> list[dict]:
    with Session() as session:
        orders = session.scalars(select(Order).order_by(Order.id))
        return [{"id": order.id, "confirmed": order.confirmed} for order in orders]


@api.get("/sales")
def list_sales() -> dict[str, int]:
    with Session() as session:
        return {sales.product: sales.quantity for sales in session.scalars(select(Sales))}
