import re
from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

import alkstore

ROOT = Path(__file__).parents[2]
STAMP = re.compile(r'mark\.contract\(version="([^"]+)", adr=(\d+)\)')


def entries():
    _, *parts = re.split(r"^## (\S+)$", (ROOT / "CHANGELOG.md").read_text(), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def test_each_stamps_adr_exists_and_is_cited_under_its_version():
    sources = [path.read_text() for path in (ROOT / "tests" / "contract").rglob("*.py")]
    stamps = [stamp for source in sources for stamp in STAMP.findall(source)]
    assert len(stamps) == sum(source.count("mark.contract(") for source in sources) > 0
    for stamped_version, number in set(stamps):
        (adr,) = (ROOT / "docs" / "adr").glob(f"{int(number):04}-*.md")
        assert f"(docs/adr/{adr.name})" in entries()[stamped_version]


def test_the_changelogs_newest_entry_is_this_version():
    assert next(iter(entries())) == Version(version("alkstore")).base_version


def test_the_package_knows_its_version():
    assert alkstore.__version__ == version("alkstore")
    assert not hasattr(alkstore, "__versions__")
