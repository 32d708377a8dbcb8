"""Databases that cannot hold all of Unicode. Payloads are ASCII, so this concerns only names, keys and labels."""

from alkstore_adapters.common.queries import Params
from alkstore_domain.errors import InvalidName
from alkstore_domain.store.servers import escaped

_STORE_ANYTHING = ("UTF8", "SQL_ASCII")  # the second stores our bytes as they are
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
_MAX_CHARACTER_BYTES = 3  # Python spells the Hangul that EUC_KR lacks as several characters
# These parameters are only for people to read, so they are escaped. The last two are a worker's id.
_LABELS = ("error", "last_error", "error_type", "task", "worker_id", "id")


class Encoding:
    def __init__(self) -> None:
        self.name = "UTF8"  # assumed until the first connection reports it

    def encode(self, params: Params) -> Params:
        """Escapes the labels. A name that does not fit is refused here, before it can abort a transaction."""
        if self.name in _STORE_ANYTHING:
            return params
        return {name: self._encode(name, value) for name, value in params.items()}

    def _encode(self, parameter: str, value: object) -> object:
        if not isinstance(value, str) or value.isascii():
            return value
        if parameter in _LABELS:
            return escaped(value, self._can_store)
        if self.name in _SINGLE_BYTE and not all(map(self._can_store, set(value))):
            raise InvalidName(
                f"{parameter} {value!r} has a character that the database's encoding, {self.name}, cannot hold;"
                " choose another, or use a UTF8 database"
            )
        return value

    def _can_store(self, char: str) -> bool:
        if self.name == "EUC_JP" and char in _NOT_IN_POSTGRES_EUC_JP:
            return False
        return 0 < len(char.encode(CODECS.get(self.name, "ascii"), "ignore")) <= _MAX_CHARACTER_BYTES
