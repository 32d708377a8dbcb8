"""Searching, paging, bulk changes and masking."""

from urllib.parse import urlencode

import pytest

from alkstore.dashboard import _job_lists, create_app
from tests.support.jobs import seconds

CARD = "4242-Zoë-9871"


def dead(queue, task, error, **kwargs):
    job_id = queue.enqueue({"task": task, "kwargs": kwargs} if task else kwargs)
    queue.claim().fail(error)
    return job_id


def found(page):
    return [int(row[0]) for row in page.rows]


def follow(visitor, page, rel):
    [link] = page.having(rel=rel)
    return visitor.get(link["href"])


def test_the_box_and_the_fields_find_jobs(visitor, queue, clock):
    one = dead(queue, "charge", ValueError("100% declined"), order=4711, who="Zoë Li")
    clock.advance(seconds(7200))
    other = dead(queue, "charge", KeyError("a=b"), order=47110)
    plain = queue.enqueue({"order": "4711"}, meta={"request id": "r7"}, unique_key="user 9")

    for search, expected in {
        "4711": [plain, other, one],
        "order=4711": [one],
        'order="4711"': [plain],
        'who="Zoë Li" task:charge': [one],
        "100% declined": [one],
        '"a=b"': [other],
        'meta."request id"=r7': [plain],
        'key:"user 9"': [plain],
        "error_type:KeyError state:dead": [other],
        "since:1h 4711": [plain, other],
        "until:2040-01-02T04:00": [one],
        "'; DROP TABLE <b>": [],
    }.items():
        page = visitor.get("/jobs", q=search)
        assert (page.status, found(page)) == (200, expected), search
        assert page.having(name="q")[0]["value"] == search
    [row] = visitor.get("/jobs", q="Zoë", task="charge", state="dead", queue="emails").rows
    assert row[1:5] == [
        'charge order=4711 who="Zoë Li"',
        "dead 1 of 3 attempts",
        "died 2 h ago 03:04:05 UTC",
        "ValueError: 100% declined",
    ]
    assert visitor.get("/jobs", q=f"#{one}").headers["location"] == f"/job?id={one}"
    assert "a job with that id" in visitor.get("/jobs", q=one).text


def test_a_bad_filter_is_explained_beside_the_form(visitor):
    for parameters, message in [
        ({"q": "state:asleep"}, "State must be one of"),
        ({"since": "yesterday"}, "Since must be an age"),
        ({"since": "999999d"}, "Since must be an age"),
        ({"since": "1h", "until": "2h"}, "later than until"),
        ({"q": "task:a", "task": "b"}, "gives task twice"),
        ({"q": "x" * 1001}, "1 to 1000 characters"),
        ({"task": "\0"}, "NUL"),
        ({"q": "meta.a=[1]"}, "eta"),
        ({"without": "id"}, "Without takes"),
    ]:
        page = visitor.get("/jobs", **parameters)
        assert page.status == 400, parameters
        assert message in page.text, parameters
        assert page.having(name="since")


def test_pages_go_both_ways_and_an_action_keeps_the_place(visitor, queue):
    newest_first = queue.enqueue_many(range(120))[::-1]

    first = visitor.get("/queue", name="emails")
    second = follow(visitor, first, "next")
    third = follow(visitor, second, "next")

    assert found(first) + found(second) + found(third) == newest_first
    assert not first.having(rel="prev") + third.having(rel="next")
    assert found(follow(visitor, third, "prev")) == found(second)
    assert found(follow(visitor, follow(visitor, second, "prev"), "next")) == found(second)

    place = first.having(rel="next")[0]["href"]
    assert visitor.get(second.urls("/job?id=")[0]).having(href=place)
    answer = visitor.submit(second, f"/job/cancel?id={newest_first[60]}&")
    assert answer.headers["location"] == place
    assert f"Job {newest_first[60]} was cancelled" in visitor.get(place).text
    assert "was cancelled" not in visitor.get(place).text


@pytest.mark.parametrize("back", ["//example.invalid", "/\\example.invalid", "javascript:1", "/../x", "/jobs?a\nb"])
def test_back_leads_only_to_the_dashboard(visitor, back):
    answer = visitor.post(f"/queue/pause?{urlencode({'name': 'emails', 'back': back})}")

    assert answer.headers["location"] == "/queue?name=emails"


def test_each_count_leads_to_the_jobs_that_it_counts(visitor, queue):
    ready, scheduled = queue.enqueue("now"), queue.enqueue("later", delay=60)
    overview = visitor.get("/")

    for state, job_id in {"ready": ready, "scheduled": scheduled}.items():
        [link] = overview.having(**{"aria-label": f"1 {state} in emails"})
        assert found(visitor.get(link["href"])) == [job_id]


def test_a_search_that_runs_out_of_time_offers_more(visitor, queue, monkeypatch):
    monkeypatch.setattr(_job_lists, "BUDGET_S", 0)
    needle, *_ = queue.enqueue_many(["needle", *range(149)])

    page = visitor.get("/jobs", q="needle")
    assert "after looking at 100 jobs" in page.text
    assert "No job matches" not in page.text

    page = visitor.get(*page.urls("before="))
    assert found(page) == [needle]
    assert "ran out of time" not in page.text


def test_requeue_all_takes_one_group_alone(visitor, queue):
    dead(queue, "charge", KeyError("k"))
    charges = [dead(queue, "charge", ValueError(f"no {n}")) for n in range(3)]
    dead(queue, "mail", ValueError("v"))
    plain = dead(queue, None, "gave up")
    page = visitor.get("/dead")
    assert page.rows[0][:4] == ["charge", "ValueError no 2", "emails", "3"]

    answer = visitor.submit(page, "requeue?back=%2Fdead&queue=emails&task=charge&state=dead&error_type=builtins.V")
    assert "Requeued 3 jobs." in visitor.get(answer.headers["location"]).text
    visitor.submit(page, "requeue?back=%2Fdead&queue=emails&state=dead&without=")

    assert [job.id for job in queue.jobs(state="pending")] == [*charges, plain]


def test_a_bulk_change_is_counted_first_and_spares_later_jobs(visitor, queue):
    queue.enqueue_many([{"kind": "old"}, {"kind": "old"}, {"kind": "other"}])
    question = visitor.get(*visitor.get("/jobs", q="kind=old", state="pending").urls("change=cancel"))
    assert "2 jobs match" in question.text
    queue.enqueue({"kind": "old", "late": True})

    visitor.submit(question, "/jobs/cancel")

    assert [job.payload for job in queue.jobs()] == [{"kind": "other"}, {"kind": "old", "late": True}]


@pytest.fixture
def masking(visit, store):
    return visit(create_app(store, mask=lambda name: name == "card"))


def test_a_masked_value_is_on_no_page(masking, visitor, queue):
    call = {"task": "charge", "kwargs": {"order": 7, "payer": [{"card": CARD}], "notes": "x" * 5000}}
    failed = queue.enqueue(call, meta={"card": CARD}, unique_key=f"charge:{CARD}")
    queue.claim().retry(ValueError(f"{CARD!r} timed out"), delay=0)
    queue.claim().fail(ValueError(f"{CARD} was declined"))
    done = queue.enqueue({"card": CARD})
    queue.claim().ack({"receipt": f"paid with {CARD}"})

    urls = ["/jobs", "/dead", "/queue?name=emails&state=dead", f"/job/raw?id={done}&part=result"]
    for url in urls + [f"/{page}?id={job}" for page in ("job", "job/raw") for job in (failed, done)]:
        assert "9871" in visitor.get(url).source, url
        page = masking.get(url)
        assert "9871" not in page.source, url
        assert "••••••" in page.source, url


def test_a_search_cannot_match_a_masked_value(masking, visitor, queue):
    job_id = queue.enqueue({"order": 7, "card": CARD, "payer": {"card": CARD}}, meta={"card": CARD}, unique_key=CARD)
    queue.claim().fail(f"{CARD} was declined")

    for guess in ("Zoë-98", f"card={CARD}", f"meta.card={CARD}", f"key:{CARD}", f'payer={{"card":"{CARD}"}}', "1 was"):
        assert found(visitor.get("/jobs", q=guess)) == [job_id], guess
        assert found(masking.get("/jobs", q=guess)) == [], guess
        assert "0 jobs match" in masking.get("/jobs/confirm", change="requeue", q=guess).text
        masking.post(f"/jobs/requeue?{urlencode({'q': guess})}")
        assert queue.get_job(job_id).state == "dead"
    assert found(masking.get("/jobs", q="order=7 was declined")) == [job_id]


def test_a_search_that_finds_nothing_shows_the_forms_that_work(visitor, queue):
    job_id = queue.enqueue({"order": 4711}, meta={"request_id": "r7"})

    for typed in ("r7", "request_id=r7", "order 4711", "order:4711"):
        hint = visitor.get("/jobs", q=typed).text.partition("No job matches.")[2]
        assert "order=4711" in hint
        assert "meta.request_id=r7" in hint
    assert found(visitor.get("/jobs", q="order=4711 meta.request_id=r7")) == [job_id]
    assert "For an argument" not in visitor.get("/jobs", state="dead").text
