"""The admin as a project's own `TestCase` meets it. test_admin.py copies this into the shop, and runs it there."""

import logging
import re
from datetime import UTC, datetime
from html import unescape
from unittest.mock import patch

from django.contrib.admin.models import CHANGE, DELETION, LogEntry
from django.contrib.auth.models import Permission, User
from django.test import Client, TestCase, TransactionTestCase, override_settings

import alkstore
from alkstore.django import app
from alkstore_app.api.store import runtime_of
from alkstore_app.app import registry_of
from alkstore_app.worker.heartbeat import WorkerHeartbeat

JOBS = "/admin/alkstore/alkstorejob/"
MARKUP = "<script>alert(1)</script>"

logging.getLogger("alkstore").setLevel(logging.CRITICAL)  # these jobs fail on purpose


@app.task(name="charge", queue="payments", max_attempts=1)
def charge(order: int, note: str = "") -> None:
    raise ConnectionError(f"the gateway is down {note}")


@app.task(name="fulfil")
def fulfil(name: str, steps: int = 1) -> None:
    job = alkstore.current_job()
    for number in range(steps):
        job.step(name, str, f"{name} result {number}")
    job.spawn("children", charge.using(delay=3600), [{"order": 1}])
    job.receive(name + " approval")


def dead(order, note="", **options):
    job_id = charge.using(**options).enqueue(order, note).id
    app.drain(raise_errors=False)
    return job_id


def state(job_id):
    return next((job.state for job in app.store.find_jobs() if job.id == job_id), None)


def listed(response):
    return [int(found) for found in re.findall(r'class="field-job"><a [^>]*>(\d+)<', response.text)]


def link(response, label):
    found = re.search(rf'<a href="([^"]*)"[^>]*>{label}</a>', response.text)
    return found and unescape(found[1])


class AdminCase(TestCase):
    databases = "__all__"

    def setUp(self):
        self.log_in("view", "change", "delete")

    def log_in(self, *verbs):
        self.user = User.objects.create(username="-".join(("user", *verbs)), is_staff=True)
        self.user.user_permissions.set(Permission.objects.get(codename=f"{verb}_alkstorejob") for verb in verbs)
        self.client.force_login(self.user)

    def find(self, **parameters):
        return self.client.get(JOBS, parameters)

    def act(self, action, *ids, **more):
        return self.client.post(JOBS, {"action": action, "_selected_action": ids, **more}, follow=True)


class Listing(AdminCase):
    def test_the_index_links_to_jobs_and_offers_no_add(self):
        index = self.client.get("/admin/")
        assert link(index, "Jobs") == JOBS
        assert f"{JOBS}add/" not in index.text + self.find().text

    def test_searches_and_filters(self):
        first, second = dead(4711, "Zoë", meta={"request": "r7"}), dead(47110, unique_key="k")
        plain = app.store.queue("plain").enqueue([1], delay=60)
        for parameters, expected in [
            ({}, [plain, second, first]),
            ({"q": "order=4711"}, [first]),
            ({"q": "Zoë"}, [first]),
            ({"q": "meta.request=r7"}, [first]),
            ({"q": "key:k error_type:ConnectionError since:1h"}, [second]),
            ({"state": "dead"}, [second, first]),
            ({"state": "scheduled"}, [plain]),
            ({"queue": "plain"}, [plain]),
            ({"task": "charge", "q": "order=47110"}, [second]),
            ({"task": "gone"}, []),
        ]:
            assert listed(self.find(**parameters)) == expected, parameters
        assert link(self.find(state="dead"), "plain") == "?queue=plain&state=dead"
        self.assertContains(self.find(), 'href="?task=charge"')
        self.assertRedirects(self.find(q=f"#{first}"), f"{JOBS}{first}/change/")

    def test_the_task_filter_offers_a_workers_tasks_under_one_name_each(self):
        runtime, names = runtime_of(app.store), [*registry_of(app).names(), "of.another.release"]
        assert {"shop.tasks.confirm", "tasks.confirm"} <= {*names}
        WorkerHeartbeat(runtime, ["emails"], names, 1).send({}, [])
        offered = re.findall(r'href="\?task=([^"]*(?:confirm|release))"', self.find().text)
        assert offered == ["of.another.release", "shop.tasks.confirm"]

    def test_pages_both_ways_and_a_filter_starts_afresh(self):
        ids = app.store.queue("plain").enqueue_many(list(range(120)))[::-1]
        pages = [self.find(queue="plain")]
        while older := link(pages[-1], "Older"):
            pages.append(self.client.get(JOBS + older))
        assert list(map(listed, pages)) == [ids[:50], ids[50:100], ids[100:]]
        assert listed(self.client.get(JOBS + link(pages[-1], "Newer"))) == ids[50:100]
        assert link(pages[-1], "dead") == "?queue=plain&state=dead"
        assert 'name="before"' not in pages[-1].text

    def test_a_search_that_runs_out_of_time_says_how_far_it_looked(self):
        ids = app.store.queue("plain").enqueue_many([{"n": 1}, *[{"n": 2}] * 149])
        with patch("alkstore.django._admin.changelist.BUDGET_S", 0):
            page = self.find(q="n=1")
            self.assertContains(page, f"after looking at 100 jobs, as far as job {ids[50]}.")
            assert listed(page) == []
            assert listed(self.client.get(JOBS + link(page, "Look further"))) == ids[:1]

    def test_bad_filters_give_a_message_and_no_jobs(self):
        dead(1)
        for parameters, message in [
            ({"state": "lost"}, "State must be one of"),
            ({"state": "dead", "q": "state:done"}, "gives state twice"),
            ({"q": "since:never"}, "Since must be an age"),
            ({"q": "since:0001-01-01T00:00+14:00"}, "Since"),
            ({"q": "x" * 2000}, "Text must have"),
            ({"queue": "a\0b"}, "Queue"),
            ({"before": "x"}, "Before must be"),
            ({"after": "9" * 30}, "After must"),
            ({"stat": "dead"}, "cannot be filtered by"),
        ]:
            page = self.find(**parameters)
            self.assertContains(page, message)
            assert listed(page) == []
        for parameters in ({"q": "\0"}, {"o": "9.x"}, {"p": "x"}, {"before": -(2**63)}, {"after": 2**63 - 1}):
            assert self.find(**parameters).status_code == 200

    @override_settings(TIME_ZONE="Asia/Tokyo", USE_THOUSAND_SEPARATOR=True)
    def test_times_are_in_the_projects_zone_and_ids_have_no_separator(self):
        queue = app.store.queue("plain")
        queue.enqueue_many([0] * 1000)
        job_id = queue.enqueue(1, run_at=datetime(2090, 1, 1, tzinfo=UTC))
        for use_tz in (True, False):
            with override_settings(USE_TZ=use_tz):
                self.assertContains(self.find(), "due 2090-01-01 09:00:00")
        assert listed(self.find())[0] == job_id
        self.assertContains(self.act("cancel", job_id), f'value="{job_id}"')
        utc_now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M}"  # read in Tokyo, it is nine hours ago
        assert listed(self.find(q=f"until:{utc_now}:59.999999")) == []


class JobPage(AdminCase):
    def test_a_dead_job(self):
        page = self.client.get(f"{JOBS}{dead(4711, meta={'request': 'r 7'})}/change/")
        for text in ("&quot;order&quot;: 4711", "Traceback", "<summary>ConnectionError: the gateway", ">Requeue<"):
            self.assertContains(page, text)
        self.assertNotContains(page, 'value="cancel"')
        assert len(listed(self.client.get(link(page, "r 7")))) == 1

    def test_a_workflows_steps_are_paged_and_link_to_children(self):
        job_id = fulfil.enqueue("pack", steps=101).id
        app.drain()
        address = f"{JOBS}{job_id}/change/"
        page = self.client.get(address)
        for text in ("pack result 100", "signal &#x27;pack approval&#x27;", "101 to 103 of 103", ">Cancel<"):
            self.assertContains(page, text)
        self.assertContains(self.client.get(address + link(page, "Earlier")), "pack result 0")
        assert link(self.client.get(link(page, f"Job {job_id + 1}")), f"Job {job_id}") == address
        assert self.client.get(address, {"steps": "x"}).status_code == 200

    def test_a_job_that_does_not_exist(self):
        for job_id in ("999999", "x", "9" * 5000, "%00"):
            self.assertContains(self.client.get(f"{JOBS}{job_id}/change/", follow=True), "There is no job")

    def test_users_text_stays_text(self):
        text = MARKUP + "\u202e"
        ids = [dead(1, text + "\ud800\0", meta={text: text}, unique_key=text), fulfil.enqueue(text).id]
        app.drain()
        ids.append(app.store.queue(text).enqueue({"task": text, "kwargs": {text: text}}))
        pages = [self.find(), self.find(task=text), self.find(state=text), self.act("cancel", *ids)]
        pages += [self.client.get(f"{JOBS}{job_id}/change/") for job_id in ids]
        pages += [self.act("cancel", *ids, text, post="yes"), self.client.get("/admin/")]
        for page in pages:
            self.assertContains(page, "&lt;script&gt;")
            self.assertNotContains(page, MARKUP)
            assert "\u202e" not in re.sub(r"<[^>]*>", "", page.text)


class Changing(AdminCase):
    def test_requeue_is_logged_and_says_what_it_left(self):
        first, held = dead(1), dead(2, unique_key="k")
        holder = charge.using(unique_key="k").enqueue(3).id
        page = self.act("requeue", first, held, holder, 999999)
        self.assertContains(page, "Requeued 1 job.")
        self.assertContains(page, f"Job {held} was not requeued: job {holder} has its unique key")
        self.assertContains(page, f"Job {holder} was not requeued: it is pending.")
        self.assertContains(page, "There is no job 999999.")
        assert [state(first), state(held)] == ["pending", "dead"]
        entry = LogEntry.objects.get()
        assert (entry.user, entry.action_flag, entry.object_repr) == (self.user, CHANGE, f"Job {first} (charge)")
        self.assertContains(self.client.get(link(self.client.get(entry.get_admin_url()), "Changes.*")), "Requeued.")

    def test_cancel_asks_first(self):
        ended, live = dead(1), charge.enqueue(2).id
        page = self.act("cancel", ended, live)
        self.assertContains(page, "1 of the selected jobs has already ended")
        assert (state(live), LogEntry.objects.count()) == ("pending", 0)
        self.assertContains(self.act("cancel", ended, live, post="yes"), "Cancelled 1 job.")
        assert [state(ended), state(live)] == ["dead", None]
        assert [(entry.object_id, entry.action_flag) for entry in LogEntry.objects.all()] == [(str(live), DELETION)]

    def test_a_jobs_buttons_lead_back_to_the_filtered_list(self):
        job_id = dead(1)
        address = link(self.find(queue="payments"), job_id)
        self.assertRedirects(self.client.post(address, {"action": "requeue"}), f"{JOBS}?queue=payments")
        self.assertContains(self.client.post(address, {"action": "cancel"}), "Are you sure?")
        assert state(job_id) == "pending"
        self.client.post(address, {"action": "cancel", "post": "yes"})
        assert state(job_id) is None

    def test_a_get_a_post_without_a_token_and_an_unknown_action_change_nothing(self):
        job_id, strict = dead(1), Client(enforce_csrf_checks=True)
        strict.force_login(self.user)
        form = {"action": "requeue", "_selected_action": job_id}
        for address in (JOBS, f"{JOBS}{job_id}/change/"):
            strict.get(address, form)
            with self.assertLogs("django.security.csrf"):
                assert strict.post(address, form).status_code == 403
        self.assertContains(self.act("delete_selected", job_id, post="yes"), "Nothing was changed")
        self.assertContains(self.act("requeue"), "Nothing was changed")
        assert state(job_id) == "dead"

    def test_each_change_needs_its_permission(self):
        for verbs, allowed in [(["view"], []), (["change"], ["requeue"]), (["view", "delete"], ["cancel"])]:
            self.log_in(*verbs)
            jobs = {"requeue": dead(1), "cancel": charge.using(delay=60).enqueue(2).id}
            for action, job_id in jobs.items():
                before, address = state(job_id), f"{JOBS}{job_id}/change/"
                for page in (self.find(), self.client.get(address)):
                    assert (f'value="{action}"' in page.text) == (action in allowed)
                form = {"action": action, "_selected_action": job_id, "post": "yes"}
                for place in (JOBS, address):
                    assert self.client.post(place, form).status_code == (302 if action in allowed else 403)
                assert (state(job_id) != before) == (action in allowed)

    def test_without_a_permission_nothing_is_shown(self):
        job_id = dead(1)
        addresses = (JOBS, f"{JOBS}{job_id}/change/", f"{JOBS}{job_id}/history/")
        self.log_in()
        self.assertNotContains(self.client.get("/admin/"), JOBS)
        assert {self.client.get(address).status_code for address in addresses} == {403}
        self.client.logout()
        assert all(self.client.get(address).url.startswith("/admin/login/") for address in addresses)


class Serialised(TransactionTestCase):
    databases = "__all__"
    serialized_rollback = True

    def test_the_runner_serialises_and_flushes_around_the_model(self):
        names = Permission.objects.filter(content_type__app_label="alkstore").values_list("name", flat=True)
        assert sorted(names) == ["Can cancel job", "Can requeue job", "Can view job"]
