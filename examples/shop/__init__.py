"""A FastAPI and SQLAlchemy shop with a task, a stream consumer, the outbox and a schedule. See README.md."""
