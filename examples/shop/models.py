"""The shop's own tables. Running this module creates them."""

import os

from sqlalchemy import create_engine, event
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

DATABASE_URL = os.environ.get("DATABASE_URL", "sqlite:///shop.db")

engine = create_engine(DATABASE_URL)
Session = sessionmaker(engine)

if engine.dialect.name == "sqlite":
    # Take the write lock first: a transaction that has already read cannot wait for it.
    @event.listens_for(engine, "begin")
    def begin_immediate(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str]
    confirmed: Mapped[bool] = mapped_column(default=False)


class Sales(Base):
    __tablename__ = "sales"

    product: Mapped[str] = mapped_column(primary_key=True)
    quantity: Mapped[int]


if __name__ == "__main__":
    Base.metadata.create_all(engine)
    engine.dispose()
