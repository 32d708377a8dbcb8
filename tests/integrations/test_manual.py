"""The manual's links lead somewhere, and its reference is current and complete."""

import inspect
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import alkstore
import alkstore.dashboard
import alkstore.otel
import alkstore.testing
from scripts import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PUBLIC = {
    name: getattr(module, name)
    for module in (alkstore, alkstore.testing, alkstore.dashboard, alkstore.otel)
    for name in module.__all__
}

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


def methods(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("alkstore")]
    names = {name for base in ours for name, value in vars(base).items() if inspect.isfunction(value)}
    return {name: getattr(kind, name) for name in names if not name.startswith("_")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_resolve(page):
    links = re.findall(r"\]\(([^)\s]+)\)", CODE.sub("", prose(page)))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", prose(ROOT / "README.md").partition("## Manual")[2]))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_source_files_that_pages_name_exist():
    sources = [path.as_posix() for path in (ROOT / "src").rglob("*.*")]
    pages = [ROOT / "CONTRIBUTING.md", ROOT / "docs" / "architecture.md", ROOT / "docs" / "provenance.md"]
    named = {code for page in pages for code in CODE.findall(prose(page)) if re.fullmatch(r"[\w/]+\.(py|sql)", code)}
    assert named
    missing = {name for name in named if not any(source.endswith(f"/{name}") for source in sources)}
    assert {name for name in missing if not (ROOT / name).exists()} == set()


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "run `make reference`"


def test_the_reference_has_every_public_name_and_method():
    text = reference.render()
    sections = {part.split()[0]: part for part in text.split("\n### ")}
    assert [name for name in PUBLIC if name not in sections and f"`{name}`" not in text] == []
    for name in filter(lambda name: inspect.isclass(PUBLIC[name]), PUBLIC):
        for method in methods(PUBLIC[name]):
            assert re.search(rf"`(async )?{method}\(", sections[name.removeprefix("Async")]), (name, method)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_and_method_has_a_docstring(name):
    value = PUBLIC[name]
    documented = {name: value, **(methods(value) if inspect.isclass(value) else {})}
    assert [name for name, each in documented.items() if not each.__doc__] == []
