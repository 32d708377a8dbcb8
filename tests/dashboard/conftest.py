import asyncio
from html.parser import HTMLParser

import httpx
import pytest

from alkstore.dashboard import create_app


class Page(HTMLParser):
    """A response, as a browser would parse it."""

    def __init__(self, response):
        super().__init__()
        self.status, self.headers, self.source = response.status_code, response.headers, response.text
        self.elements, self.rows, self.text = [], [], ""
        self._in_cell = False
        self.feed(response.text)
        self.rows = [[" ".join(cell.split()) for cell in row] for row in self.rows[1:]]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("th", "td"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self._in_cell = False

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def having(self, **wanted):
        return [attributes for _, attributes in self.elements if wanted.items() <= attributes.items()]

    def urls(self, containing=""):
        found = [each[name] for each in self.having() for name in ("href", "src", "action") if name in each]
        return [url for url in found if containing in url]


class Visitor:
    """Calls an ASGI app in this process, and keeps its cookies. `address` is only what the app is told."""

    def __init__(self, app, address="127.0.0.1", headers=None):
        self._transport = httpx.ASGITransport(app, client=(address, 50000))
        self._headers = headers
        self.cookies = httpx.Cookies()

    def request(self, method, url, **options):
        async def send():
            async with httpx.AsyncClient(
                transport=self._transport, base_url="http://localhost", headers=self._headers, cookies=self.cookies
            ) as client:
                self.cookies = client.cookies
                return await client.request(method, url, **options)

        return Page(asyncio.run(send()))

    def get(self, url, **query):
        return self.request("GET", url, params=query or None)

    def post(self, url, headers=None):
        """With the right CSRF token."""
        if not self.cookies:
            self.get("/")
        return self.request("POST", url, data={"csrf": self.cookies["alkstore_csrf"]}, headers=headers)

    def submit(self, page, action):
        """The page's one form for `action`, with what the page put in it."""
        [url] = page.urls(action)
        return self.request("POST", url, data={"csrf": page.having(name="csrf")[0]["value"]})


@pytest.fixture
def api():
    return "sync"


@pytest.fixture
def visit():
    return Visitor


@pytest.fixture
def visitor(store):
    return Visitor(create_app(store))


@pytest.fixture
def queue(store):
    return store.queue("emails", done_retention_s=3600)
