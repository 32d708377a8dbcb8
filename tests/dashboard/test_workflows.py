"""A workflow's run on the dashboard."""

import json
from contextlib import closing

import pytest

import alkstore
from alkstore import current_job
from alkstore.dashboard import _run_pages, create_app
from tests.dashboard.test_incidents import obstacles
from tests.support.runs import WEEK_S, Shop

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def shop(database, clock):
    with closing(Shop(database, clock)) as shop:
        yield shop


def text(page):
    return " ".join(page.text.split())


def steps(page):
    return {int(each["data-step"]): each["data-status"] for each in page.having() if "data-step" in each}


def test_a_run_says_which_signal_it_waits_for(visitor, shop):
    run = shop.waiting()
    run.send("aproval", {"by": "Zoë"})

    page = visitor.get("/job", id=run.id)

    assert steps(page) == {1: "done", 2: "waiting"}
    assert obstacles(page) == ["waiting", "no_worker"]
    for words in ("waiting for the signal approval", "has no timeout", '"stage": "charged"', "Unread signals aproval"):
        assert words in text(page)
    assert "2140" not in page.source
    assert page.urls("/job/run-now") == page.urls("/job/retry") == []
    refused = visitor.post(f"/job/run-now?id={run.id}")
    assert (refused.status, run.job().waiting_for) == (409, "approval")
    assert "a wait cannot be cut short" in refused.text

    run.send("approval")
    assert obstacles(visitor.get("/job", id=run.id)) == ["not_woken", "no_worker"]


def test_a_wait_shows_its_deadline_and_is_no_obstacle_after_it(visitor, shop, clock):
    timed, sleeper = shop.waiting(timeout=3600), shop.approved(sleep=WEEK_S)
    assert "The wait times out in 60 min" in text(visitor.get("/job", id=timed.id))
    assert "in the sleep cool off, which ends in 7 d" in text(visitor.get("/job", id=sleeper.id))

    clock.advance(3600)
    assert obstacles(visitor.get("/job", id=timed.id)) == ["no_worker"]
    shop.drain()
    assert steps(visitor.get("/job", id=timed.id))[2] == "timed out"


def test_lists_count_and_mark_waiting_jobs(visitor, shop):
    run, sleeper = shop.waiting(), shop.approved(sleep=WEEK_S)
    shop.fulfil.using(delay=60).enqueue()

    assert visitor.get("/").rows[0][1:4] == ["0", "3", "2"]
    page = visitor.get("/queue", name="orders", state="waiting")
    assert [(int(row[0]), row[3]) for row in page.rows] == [
        (sleeper.id, "waiting in a sleep; ends in 7 d 2040-01-09 03:04 UTC"),
        (run.id, "waiting for a signal"),
    ]
    assert (len(page.urls("change=cancel")), page.urls("change=run-now")) == (1, [])
    assert "1 job matches" in visitor.get("/jobs/confirm", change="run-now", state="scheduled").text


def test_a_join_names_a_live_child_which_links_to_its_parent(visitor, shop, store):
    store.queue("parcels").pause()
    run = shop.approved()
    first, second = run.steps()[2].result
    store.queue("parcels").cancel(first)

    page = visitor.get("/job", id=run.id)

    assert f"The first that has not ended is job {second}." in text(page)
    assert "2 children: 1 pending, 1 deleted" in text(page)
    assert visitor.get("/job", id=second).having(id="parent", href=f"/job?id={run.id}")


def test_children_are_paged_and_filtered_by_state(visitor, shop, monkeypatch):
    shop.lost_parcels.add(52)
    run = shop.approved(parcels=53)
    ids = run.steps()[2].result
    page = visitor.get("/job", id=run.id)
    assert "53 children: 52 done, 1 dead" in text(page)
    assert "to try again. Last error: LookupError: parcel 52 is lost" in text(page)
    assert "1 of its children did not succeed" in text(page)
    everyone, _, only_dead = page.urls("/children")

    [row] = visitor.get(only_dead).rows
    assert (row[0], row[4]) == (str(ids[52]), "LookupError: parcel 52 is lost")
    first = visitor.get(everyone)
    assert first.rows[0][:3] == [str(ids[0]), "No longer kept", "done"]
    assert [int(row[0]) for row in first.rows + visitor.get(first.urls("start=")[0]).rows] == ids

    for query, status in (("step=1", 400), ("step=9", 404), ("step=x", 400), ("step=3&state=lost", 400)):
        assert visitor.get(f"/children?id={run.id}&{query}").status == status
    monkeypatch.setattr(_run_pages, "MAX_CHILDREN", 52)
    assert visitor.get("/job", id=run.id).urls("/children") == [everyone]


def test_a_long_run_shows_its_latest_steps_and_pages_to_the_others(visitor, shop):
    run = shop.waiting(charges=60)
    latest = visitor.get("/job", id=run.id)
    assert list(steps(latest)) == list(range(12, 62))
    assert list(steps(visitor.get(latest.urls("start=")[0]))) == list(range(1, 51))
    assert steps(visitor.get("/job", id=run.id, start=10**30)) == steps(latest)
    assert json.loads(visitor.get("/job/raw", id=run.id, step=7).source) == {"receipt": 6}


def test_a_retry_starts_from_the_very_step_that_was_chosen(visit, visitor, shop, store):
    run = shop.approved(charges=3)
    url = f"/job/retry?id={run.id}&step=2"
    read_only = visit(create_app(store, read_only=True))
    assert read_only.get("/job", id=run.id).urls("/job/retry") == []
    assert read_only.post(url).status == visitor.request("POST", url).status == 403
    assert (visitor.get(url).status, run.job().state) == (405, "done")

    assert visitor.submit(visitor.get("/job", id=run.id), url).status == 303
    assert visitor.post(url).status == 404
    assert visitor.post(f"/job/retry?id={run.id}&step=1").status == 409
    shop.drain()

    assert (shop.calls, run.result(timeout=0)) == ([0, 1, 2, 1, 2], "approved by Zoë")


def test_a_runs_text_stays_text(visitor, shop):
    def fail():
        raise alkstore.Fail(MARKUP)

    @shop.app.task(name="marked")
    def marked(waits: bool) -> None:
        job = alkstore.current_job()
        job.progress(job.step(MARKUP, lambda: MARKUP))
        job.spawn(f"{MARKUP}2", shop.fulfil, [])
        job.receive(f"{MARKUP}3") if waits else job.step(MARKUP, fail)

    for waits in (True, False):
        run = marked.enqueue(waits)
        run.send(MARKUP, MARKUP)
        shop.drain()
        for page in (visitor.get("/job", id=run.id), visitor.get("/children", id=run.id, step=2)):
            assert (page.status, page.having(src="x")) == (200, [])
            assert MARKUP in page.text


def test_a_mask_covers_every_part_of_a_run(visit, visitor, shop, store):
    def refuse(*quoted):
        raise alkstore.Fail(f"refused {quoted}")

    @shop.app.task(name="pay", max_attempts=1)
    def pay(token: str) -> dict[str, str]:
        return {"token": token} if token.endswith("result") else refuse(token)

    @shop.app.task(name="secretive")
    def secretive(token: str, ending: str) -> None:
        job = alkstore.current_job()
        session = job.step("log in", lambda: {"token": "secret-of-step", "user": "plain to see"})["token"]
        named = job.step("token", lambda: "secret-by-name")
        job.step(f"use {session}", lambda: [token, named])
        signal = job.receive("approval")["token"]
        job.progress({"token": "secret-of-progress", "note": f"using {session}"})
        children = job.spawn("pay", pay, [{"token": "secret-of-result"}, {"token": "secret-of-child"}])
        if ending == "wait":
            job.receive(f"reply to {session}")
        job.join("paid", children, return_exceptions=ending == "step")
        job.step("refuse", refuse, token, session, named, signal)

    urls = ["/jobs", "/dead"]
    for ending in ("step", "join", "wait"):
        run = secretive.enqueue("secret-argument", ending)
        run.send("approval", {"token": "secret-of-signal"})
        run.send("unread", {"token": "secret-unread"})
        shop.drain()
        urls += [f"/job?id={run.id}", f"/children?id={run.id}&step=5"]
        urls += [f"/job/raw?id={run.id}&step={number + 1}" for number in range(len(run.steps()))]
    masking = visit(create_app(store, mask=lambda name: name == "token"))

    plain, hidden = ([each.get(url) for url in urls] for each in (visitor, masking))

    for secret in ("of-step", "by-name", "of-progress", "of-result", "of-child", "argument", "of-signal", "unread"):
        assert any(f"secret-{secret}" in page.source for page in plain), secret
    assert [url for url, page in zip(urls, hidden, strict=True) if page.status != 200 or "secret-" in page.source] == []
    assert "plain to see" in hidden[2].text
    assert "refused ('••••••'" in hidden[2].text
    assert visitor.get("/jobs", q="secret-of-step").rows
    assert masking.get("/jobs", q="secret-of-step").rows == []

    [run] = store.find_jobs(error_type="JobFailed")
    assert masking.post(f"/job/retry?id={run.id}&step=5").status == 303
    assert "secret-of-child" in visitor.get("/job", id=run.id).source
    assert "secret-" not in masking.get("/job", id=run.id).source


def test_a_rejected_signal_is_shown_with_its_error_and_its_masked_payload(visit, store, shop):
    @shop.app.task(name="approve")
    def approve():
        current_job().receive("ok", type=bool)

    (run := approve.enqueue()).send("ok", {"by": "Zoë", "card": "4242-9871"})
    shop.drain()

    page = visit(create_app(store, mask=lambda name: name == "card")).get("/job", id=run.id)

    assert steps(page) == {1: "failed"}
    assert "CodecError: the signal's payload has the wrong type" in text(page)
    assert '"by": "Zoë"' in text(page)
    assert "9871" not in page.source
