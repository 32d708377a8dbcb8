"""The message that says what an action did. A cookie carries it across the redirect, so the URL stays as it was."""

from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request

NOTICE_COOKIE = "alkstore_notice"


class Notice(NamedTuple):
    """`job` is the id of a job to link to."""

    text: str
    job: int | str = ""
    level: str = "success"

    def to_cookie(self) -> str:
        return urlencode(self._asdict())


def notice_for(request: Request) -> Notice | None:
    if "x-alkstore-refresh" in request.headers:  # or another tab's refresh could take the message
        return None
    fields = dict(parse_qsl(request.cookies.get(NOTICE_COOKIE, "")))
    return Notice(fields["text"], fields.get("job", ""), fields.get("level", "")) if "text" in fields else None
