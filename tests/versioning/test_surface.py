from tests.versioning.surface import SNAPSHOT, describe

ADVICE = """
A line that is gone or changed (-) is a class 3 change: a major version and an ADR.
A line that is only added (+) is class 2: a minor version and an ADR. A new argument without a default is class 3.
See docs/adr/0019-versioning.md. Then rewrite the snapshot: python -m tests.versioning.surface
"""


def test_the_public_surface_is_the_snapshot():
    released, current = set(SNAPSHOT.read_text(encoding="utf-8").splitlines()), set(describe())
    changes = sorted([*(f"- {line}" for line in released - current), *(f"+ {line}" for line in current - released)])
    assert not changes, "\n".join([*changes, ADVICE])
