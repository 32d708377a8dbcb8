"""The manual's links lead somewhere, and its reference leaves no public name out."""

import inspect
import re
from pathlib import Path
from typing import is_typeddict
from urllib.parse import unquote, urlsplit

import pytest

import alkstore
import alkstore.dashboard
import alkstore.testing

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
REFERENCE = ROOT / "docs" / "reference.md"
PUBLIC = {
    name: getattr(module, name)
    for module in (alkstore, alkstore.testing, alkstore.dashboard)
    for name in module.__all__
}
SYNC_CLASSES = [
    name
    for name, value in PUBLIC.items()
    if inspect.isclass(value)
    and not issubclass(value, BaseException)
    and not name.startswith("Async")
    and not is_typeddict(value)
]

FENCED = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`([^`\n]+)`")


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ +(.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = page.parent / unquote(parts.path) if parts.path else page
    return target.exists() and (not parts.fragment or (target.suffix == ".md" and parts.fragment in anchors(target)))


def names_in(text):
    """The name that starts each piece of code, so that an argument does not pass for a method."""
    return {re.match(r"(?:await )?(\w*)", code)[1] for code in CODE.findall(text)}


def entry_of(name):
    """The reference's table that the class heads, or else the row that it starts."""
    start = rf"^\| `{name}\b.*\n"
    text = prose(REFERENCE)
    found = re.search(rf"{start}\|---.*\n(\|.*\n)+", text, re.MULTILINE) or re.search(start, text, re.MULTILINE)
    return found[0] if found else ""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_resolve(page):
    links = re.findall(r"\]\(([^)\s]+)\)", CODE.sub("", prose(page)))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_reference_has_every_public_name():
    assert PUBLIC.keys() - names_in(prose(REFERENCE)) == set()


@pytest.mark.parametrize("name", SYNC_CLASSES)
def test_the_reference_has_every_public_member_under_its_class(name):
    ours = [base for base in PUBLIC[name].__mro__ if base.__module__.startswith("alkstore")]
    members = {member for base in ours for member in vars(base) if not member.startswith("_")}
    assert members
    assert members - names_in(entry_of(name)) == set()
