import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import MAX_ERROR_BYTES, DatabaseError
from alkstore_domain.store.servers import check_postgres_version, escaped


@pytest.mark.parametrize(("number", "major"), [(130000, 13), (180001, 18)])
def test_a_supported_postgres_is_accepted(number, major):
    assert unwrap(check_postgres_version(number)) == major


@pytest.mark.parametrize(("number", "major"), [(120022, 12), (90624, 9)])
def test_an_older_postgres_is_refused_with_both_versions(number, major):
    with pytest.raises(DatabaseError, match=f"is Postgres {major}, and alkstore needs 13 or later"):
        unwrap(check_postgres_version(number))


def test_only_what_cannot_be_stored_is_escaped():
    assert escaped("Łé🙂\n", lambda char: ord(char) < 256) == "\\u0141é\\U0001f642\n"


def test_escapes_do_not_take_a_text_past_its_limit():
    text = escaped("first" + "Ł" * (MAX_ERROR_BYTES // 3) + "last", str.isascii)
    assert MAX_ERROR_BYTES - 10 < len(text) <= MAX_ERROR_BYTES
    assert (text[:5], text[-4:]) == ("first", "last")
