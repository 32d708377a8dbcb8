"""Who is let in, and which requests may change anything. Nothing here opens a socket to the dashboard."""

import subprocess
import sys

import pytest

import alkstore
from alkstore.dashboard import create_app
from tests.support.jobs import one_in_each_state

TOKEN = "a-token-for-the-tests"
ELSEWHERE = "192.0.2.7"


def changes(queue):
    jobs = one_in_each_state(queue)
    return [
        f"/job/requeue?id={jobs['dead']}",
        f"/job/cancel?id={jobs['pending']}",
        "/queue/resume?name=emails",
        "/queue/pause?name=emails",
    ]


def test_without_a_token_only_loopback_is_answered(visit, store):
    app = create_app(store)

    for address in ("127.0.0.1", "::1", "::ffff:127.0.0.1"):
        assert visit(app, address).get("/").status == 200
    for url in ("/", "/metrics", "/health", "/static/live.js"):
        assert visit(app, ELSEWHERE).get(url).status == 403
    assert visit(app, ELSEWHERE, {"X-Forwarded-For": "127.0.0.1"}).get("/").status == 403


def test_a_local_proxy_needs_the_token(visit, store):
    for header in ("Forwarded", "X-Forwarded-For", "X-Real-IP"):
        assert visit(create_app(store), headers={header: ELSEWHERE}).get("/").status == 403
    headers = {"X-Forwarded-For": ELSEWHERE, "Authorization": f"Bearer {TOKEN}"}
    assert visit(create_app(store, token=TOKEN), headers=headers).get("/").status == 200


def test_the_host_header_must_be_loopback_or_allowed(visit, store):
    app = create_app(store, allowed_hosts=["Jobs.example"])

    for host in ("localhost:8700", "127.0.0.1", "[::1]:8700", "jobs.EXAMPLE:443"):
        assert visit(app, headers={"Host": host}).get("/").status == 200, host
    for host in ("other.example", "localhost.other.example", "other.example@localhost", "[", ""):
        assert visit(app, headers={"Host": host}).get("/").status == 400, host


def test_a_token_is_needed_by_everyone_for_all_but_health(visit, store):
    app = create_app(store, token=TOKEN)
    remote = visit(app, ELSEWHERE)

    for url in ("/", "/metrics"):
        assert visit(app).get(url).status == remote.get(url).status == 401
        assert remote.request("GET", url, auth=("anyone", TOKEN)).status == 200
        assert remote.request("GET", url, headers={"Authorization": f"Bearer {TOKEN}"}).status == 200
    for wrong in (b"Bearer wrong", b"Bearer \xff", b"Basic \xff", b"Basic a", b"Bearer", TOKEN.encode()):
        page = remote.request("GET", "/", headers={"Authorization": wrong})
        assert (page.status, page.headers["www-authenticate"]) == (401, 'Basic realm="alkstore"')
    assert remote.get("/health").source == "ok\n"


def test_only_a_post_changes_anything(visitor, queue):
    urls, before = changes(queue), queue.stats()

    for url in urls:
        for method in ("GET", "HEAD", "PUT", "DELETE"):
            page = visitor.request(method, url)
            assert (page.status, page.headers["allow"]) == (405, "POST")
    assert queue.stats() == before


def test_a_form_from_elsewhere_changes_nothing(visit, visitor, store, queue):
    urls, before = changes(queue), queue.stats()
    visitor.get("/")

    for url in urls:
        assert visit(create_app(store)).request("POST", url, data={"csrf": ""}).status == 403
        for form in ({}, {"csrf": "wrong"}, {"csrf": "é"}):
            assert visitor.request("POST", url, data=form).status == 403
        for headers in (
            {"Origin": "http://localhost:9999"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            assert visitor.post(url, headers).status == 403
    assert queue.stats() == before
    assert [visitor.post(url, {"Origin": "http://localhost"}).status for url in urls] == [303] * 4


def test_read_only_has_no_buttons_and_refuses_changes(visit, store, queue):
    urls, before = changes(queue), queue.stats()
    visitor = visit(create_app(store, read_only=True))

    for state in ("pending", "dead"):
        page = visitor.get("/queue", name="emails", state=state)
        assert len(page.rows) == 1
        assert page.having(method="post") == []
    for url in urls:
        page = visitor.post(url)
        assert page.status == 403
        assert "This dashboard is read-only" in page.text
    assert queue.stats() == before


def test_every_answer_has_a_strict_policy(visit, visitor, store):
    pages = [visitor.get(url) for url in ("/", "/nowhere", "/metrics", "/static/live.js")]

    for page in [*pages, visit(create_app(store), ELSEWHERE).get("/")]:
        policy = dict(part.strip().split(" ", 1) for part in page.headers["content-security-policy"].split(";"))
        assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'"}
        assert page.headers["x-content-type-options"] == "nosniff"


def test_unsafe_arguments_are_refused(store):
    for token in ("", "short"):
        with pytest.raises(alkstore.InvalidArgument, match="at least 16"):
            create_app(store, token=token)
    with pytest.raises(alkstore.InvalidArgument, match="a list of names"):
        create_app(store, allowed_hosts="jobs.example")
    with pytest.raises(alkstore.InvalidArgument, match="takes a Store"):
        create_app("app.db")


def test_the_command_refuses_another_address_without_a_token(monkeypatch):
    monkeypatch.delenv("ALKSTORE_DASHBOARD_TOKEN", raising=False)
    monkeypatch.delenv("ALKSTORE_URL", raising=False)  # with no database, it cannot get as far as listening

    command = [sys.executable, "-m", "alkstore", "dashboard", "--host", ELSEWHERE]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)

    assert outcome.returncode != 0
    [line] = outcome.stderr.splitlines()
    assert "set $ALKSTORE_DASHBOARD_TOKEN" in line
