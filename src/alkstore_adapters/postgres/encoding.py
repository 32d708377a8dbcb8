"""Databases that cannot claim_key all of Unicode. Payloads are ASCII, so this concerns only names, keys and labels."""

from typing import TypeVar

from alkstore_adapters.common.catalog import Statement
from alkstore_domain.errors import InvalidName
from alkstore_domain.ports.runner import Op
from alkstore_domain.store.servers import escaped

T = TypeVar("T")

_HOLD_ANYTHING = ("UTF8", "SQL_ASCII")  # the second stores our bytes as they are
_SINGLE_BYTE = {
    **{f"LATIN{number}": f"latin{number}" for number in range(1, 11)},
    **{f"ISO_8859_{number}": f"iso8859_{number}" for number in range(5, 9)},
    **{f"WIN{number}": f"cp{number}" for number in (866, 874, *range(1250, 1259))},
    "KOI8R": "koi8_r",
    "KOI8U": "koi8_u",
}
# Python's tables for these differ a little from Postgres's, so only the server may refuse a name.
_MULTIBYTE = {"EUC_CN": "gb2312", "EUC_JP": "euc_jp", "EUC_KR": "euc_kr"}
CODECS = _SINGLE_BYTE | _MULTIBYTE
_NOT_IN_POSTGRES_EUC_JP = "\xa2\xa3\xa5\xac\u2016\u203e\u2212\u301c"
_LONGEST_CHARACTER_BYTES = 3  # Python spells the Hangul that EUC_KR lacks as several characters
# Parameters that are there for people to read: an error, and a worker's id in a claim and in the roster.
_LABELS = ("error", "worker_id", "id")


class Encoding:
    def __init__(self) -> None:
        self.name = "UTF8"  # until a connection tells

    def escape(self, text: str | None) -> str | None:
        return text if text is None or self.name in _HOLD_ANYTHING else escaped(text, self._holds)

    def fit(self, op: Op[T]) -> Op[T]:
        """`op`, with its labels escaped. A name that does not fit is refused before it can spoil a transaction."""
        return op if self.name in _HOLD_ANYTHING else self._fitted(op)

    def _fitted(self, op: Op[T]) -> Op[T]:
        reply = None
        while True:
            try:
                step = op.send(reply)
            except StopIteration as finished:
                result: T = finished.value
                return result
            if isinstance(step, Statement):
                step = Statement(step.query, {name: self._fit(name, value) for name, value in step.params.items()})
            reply = yield step

    def _fit(self, parameter: str, value: object) -> object:
        if not isinstance(value, str) or value.isascii():
            return value
        if parameter in _LABELS:
            return self.escape(value)
        if self.name in _SINGLE_BYTE and not all(map(self._holds, set(value))):
            raise InvalidName(
                f"{parameter} {value!r} has a character that the database's encoding, {self.name}, cannot claim_key;"
                " choose another, or use a UTF8 database"
            )
        return value

    def _holds(self, char: str) -> bool:
        if self.name == "EUC_JP" and char in _NOT_IN_POSTGRES_EUC_JP:
            return False
        return 0 < len(char.encode(CODECS.get(self.name, "ascii"), "ignore")) <= _LONGEST_CHARACTER_BYTES
