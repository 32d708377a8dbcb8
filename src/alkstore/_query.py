"""A search as it is kept in the URL, and the filter that it means."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple, Self, get_args

from attrs import evolve

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.search import PARTS_OF_PENDING, JobFilter, SearchState, in_part_of_pending, job_filter
from alkstore_domain.units import DAY, MINUTE, SECOND, Micros, to_datetime

STATES = get_args(SearchState)

_FIELDS = ("queue", "task", "state", "error_type", "since", "until")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TERM = re.compile(
    rf"""(?<!\S)(?:
        (?P<field>key|{"|".join(_FIELDS)}):(?P<value>{_QUOTED}|\S+)
        | (?P<name>(?:meta\.)?(?:[\w.-]+|{_QUOTED}))=(?P<json>{_QUOTED}|\S+)
        | "(?P<literal>[^"]+)"
    )(?:\s+|$)""",
    re.VERBOSE,
)
_AGE = re.compile(r"(\d{1,6}) ?([smhd])")
_UNITS = {"s": SECOND, "m": MINUTE, "h": 60 * MINUTE, "d": DAY}


class Query(NamedTuple):
    """`q` is the search box. `without` names the fields that a job must lack, with commas between them."""

    q: str = ""
    queue: str = ""
    task: str = ""
    state: str = ""
    error_type: str = ""
    since: str = ""
    until: str = ""
    without: str = ""

    @classmethod
    def of(cls, parameters: Mapping[str, str]) -> Self:
        return cls(*(parameters.get(name, "") for name in cls._fields))

    def parameters(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if value}

    def job_id(self) -> str | None:
        """The digits of a search such as "#12", which asks for one job's page."""
        return found[1] if (found := re.fullmatch(r"\s*#(\d+)\s*", self.q)) else None

    def to_filter(self, now: Micros, redact: Callable[[JobRow], JobRow] | None = None, zone: tzinfo = UTC) -> JobFilter:
        """A time that names no zone is in `zone`."""
        given, args, meta, text = self._terms()
        state = given.get("state")
        if state not in (None, *STATES):
            raise InvalidArgument(f"state must be one of {', '.join(STATES)}, not {state!r}")
        lacking = set(filter(None, self.without.split(",")))
        if not lacking <= {"task", "error_type"}:
            raise InvalidArgument(f"without takes task and error_type, not {self.without!r}")
        wanted = job_filter(
            queue=given.get("queue"),
            task=given.get("task"),
            state=None if state in PARTS_OF_PENDING else state,
            args=args,
            meta=meta,
            key=given.get("key"),
            error_type=given.get("error_type"),
            text=text or None,
            since=_instant("since", given.get("since"), now, zone),
            until=_instant("until", given.get("until"), now, zone),
            without_task="task" in lacking,
            without_error_type="error_type" in lacking,
        )
        checked = evolve(unwrap(wanted), redact=redact)
        return in_part_of_pending(checked, state, now) if state in PARTS_OF_PENDING else checked

    def _terms(self) -> tuple[dict[str, str], dict[str, Any], dict[str, Any], str]:
        """The fields, arguments and meta that are asked for, and the text that is left."""
        given = {name: value for name, value in self.parameters().items() if name in _FIELDS}
        args: dict[str, Any] = {}
        meta: dict[str, Any] = {}

        def take(term: re.Match[str]) -> str:
            if term["literal"]:
                return term[0].replace('"', "")
            if term["field"]:
                _set_once(given, term["field"], _unquoted(term["value"]))
            else:
                name = term["name"].removeprefix("meta.")
                _set_once(args if name == term["name"] else meta, _unquoted(name), _json_or_text(term["json"]))
            return ""

        return given, args, meta, _TERM.sub(take, self.q).strip()


def meta_term(name: str, value: object) -> str:
    """What to type to find the jobs with this in their meta."""
    quoted = name if re.fullmatch(r"[\w.-]+", name) else json.dumps(name, ensure_ascii=False)
    return f"meta.{quoted}={json.dumps(value, ensure_ascii=False)}"


def _set_once(terms: dict[str, Any], name: str, value: object) -> None:
    if terms.setdefault(name, value) != value:
        raise InvalidArgument(f"the search gives {name} twice, as {terms[name]!r} and {value!r}; remove one")


def _json_or_text(text: str) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _unquoted(text: str) -> str:
    return str(_json_or_text(text)) if text.startswith('"') else text


def _instant(label: str, text: str | None, now: Micros, zone: tzinfo) -> datetime | None:
    if text is None:
        return None
    try:
        if age := _AGE.fullmatch(text):
            return to_datetime(now - int(age[1]) * _UNITS[age[2]])
        instant = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InvalidArgument(
            f"{label} must be an age such as 15m, 2h or 7d, or a time such as 2030-01-31T14:00, not {text!r}"
        ) from None
    return instant if instant.tzinfo else instant.replace(tzinfo=zone)
