from contextvars import ContextVar

request_id = ContextVar("request_id")
