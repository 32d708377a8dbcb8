"""`alkstore enqueue`."""

import json
import subprocess
import sys
import tracemalloc
from datetime import timedelta

import pytest

from alkstore_domain.values.codec import MAX_PAYLOAD_BYTES

LINES = '{"to": "é\u2028"}\n[1, 2]\nnull\n'
PAYLOADS = [{"to": "é\u2028"}, [1, 2], None]
SAVED = [
    LINES.encode(),
    LINES.encode("utf-8-sig"),
    LINES.rstrip("\n").encode(),
    LINES.replace("\n", "\r\n").encode(),
    LINES.replace("\n", "\r").encode(),
    f"\n{LINES}".replace("\n", " \n\t\n").encode(),
]


def test_one_payload_with_every_option(cli, open_store):
    options = "--delay 60 --priority 7 --expires 600 --max-attempts 9 --done-retention 30"
    keys = "--unique-key u --concurrency-key c --concurrency-limit 2"
    (job_id,) = cli.json("enqueue", "mail", '{"order": 42}', *options.split(), *keys.split())["ids"]
    job = open_store().queue("mail").get_job(job_id)
    assert (job.payload, job.priority, job.max_attempts, job.done_retention_s) == ({"order": 42}, 7, 9, 30)
    assert (job.unique_key, job.concurrency_key, job.concurrency_limit) == ("u", "c", 2)
    assert job.run_at - job.created_at == timedelta(seconds=60)
    assert job.expires_at > job.run_at
    assert cli.ok("enqueue", "mail", 2, "--unique-key", "u") == f"Enqueued job {job_id}.\n"


def test_order_fair_and_debounce_keys(cli, live_store, tmp_path):
    path, queue = tmp_path / "jobs.jsonl", live_store.queue("mail")
    path.write_text("1\n2\n")
    keys = "--order-key o --skip-if-dead --fair-key f --fair-weight 2.5"
    first, second = map(queue.get_job, cli.json("enqueue", "mail", "--file", path, *keys.split())["ids"])
    assert (second.order_key, second.skip_if_dead, second.fair_key, second.fair_weight) == ("o", True, "f", 2.5)
    assert [claim.id for claim in queue.claim_batch(2)] == [first.id]

    debounce = "--debounce-key d --delay 600 --max-delay 60"
    (job_id,), again = (cli.json("enqueue", "mail", n, *debounce.split())["ids"] for n in (3, 4))
    job = queue.get_job(job_id)
    assert (again, job.payload, job.run_at - job.created_at) == ([job_id], 4, timedelta(seconds=60))
    assert "one payload" in cli.error(2, "enqueue", "mail", "--file", path, "--debounce-key", "d")
    assert "cannot be combined" in cli.error(2, "enqueue", "mail", 5, "--order-key", "o", "--debounce-key", "d")


def test_meta_goes_on_every_job_and_bad_meta_on_none(cli, live_store, tmp_path):
    path, queue = tmp_path / "jobs.jsonl", live_store.queue("mail")
    path.write_text('1\n{"kwargs": {}, "task": "send"}\n')
    for bad in ("request=r1", "[1]", '{"a": [1]}', '{"a": NaN}', json.dumps({"a": "x" * 8192})):
        assert "meta" in cli.error(2, "enqueue", "mail", "--file", path, "--meta", bad)
    cli.ok("enqueue", "mail", "--file", path, "--meta", '{"request": "Zoë", "n": 1}')
    meta = {"request": "Zoë", "n": 1}
    assert [(job.task, job.meta) for job in queue.jobs()] == [(None, meta), ("send", meta)]


def test_lines_are_read_however_they_were_saved(cli, live_store, tmp_path):
    path, queue = tmp_path / "jobs.jsonl", live_store.queue("mail")
    for content in SAVED:
        path.write_bytes(content)
        for added in (cli.json("enqueue", "mail", "--file", path), cli.json("enqueue", "mail", stdin=content)):
            assert [queue.get_job(job_id).payload for job_id in added["ids"]] == PAYLOADS, content
    assert cli.ok("enqueue", "mail", "-f", "-", stdin=b"\n") == "Enqueued 0 jobs.\n"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'1\r\n\r\n{"a": }\r\n4', "line 3 is not JSON"),
        (b"1\nNaN", "line 2 was refused"),
        (b"1\n" + b"[" * 100_000, "line 2 was refused"),
        (b'1\n"' + b"a" * MAX_PAYLOAD_BYTES + b'"', "line 2 was refused"),
        (b"1\n" + b"1" * (2 * MAX_PAYLOAD_BYTES + 1), "line 2 is longer"),
        ('1\n"é"'.encode("cp1252"), "line 2 is not UTF-8"),
        (LINES.encode("utf-16"), "line 1 is not UTF-8"),
        ("1\n2\n".encode("utf-16-le"), "line 1 is not UTF-8"),
    ],
    ids=["syntax", "nan", "deep", "large", "endless", "cp1252", "utf-16", "utf-16-no-bom"],
)
def test_a_bad_line_is_named_before_the_database_is_touched(bare, tmp_path, content, said):
    assert said in bare.error(2, "enqueue", "mail", "--url", tmp_path / "app.db", stdin=content)
    assert not (tmp_path / "app.db").exists()


def test_a_failure_after_the_first_part_adds_nothing(cli, database, live_store):
    lines = "".join(f"{number}\n" for number in range(5001)).encode()
    jobs = database.table("jobs")
    database.execute(f"CREATE UNIQUE INDEX one_of_each ON {jobs} (payload)")
    cli.error(1, "enqueue", "mail", stdin=lines + b"0\n")
    assert live_store.queues() == {}
    assert cli.ok("enqueue", "mail", stdin=lines) == "Enqueued 5,001 jobs.\n"
    assert live_store.queue("mail").stats().ready == 5001


def test_mistakes(bare, tmp_path):
    assert "not both" in bare.error(2, "enqueue", "mail", 1, "--file", "-")
    assert "give a payload" in bare.error(2, "enqueue", "mail", typed="")
    assert "the payload is not JSON" in bare.error(2, "enqueue", "mail", "{order: 42}")
    assert "--unique-key" in bare.error(2, "enqueue", "mail", "--unique-key", "u", stdin=b"1\n2\n")
    for path in (tmp_path, tmp_path / "missing", ""):
        assert "cannot read" in bare.error(2, "enqueue", "mail", "--file", path)


@pytest.mark.parametrize("arguments", [(" ", 1), ("mail", 1, "--max-attempts", 0), ("mail", 1, "--done-retention", -1)])
def test_a_bad_name_or_option_creates_no_database(bare, tmp_path, arguments):
    bare.error(2, "enqueue", *arguments, "--url", tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize("document", [{"order": 42}, [{"order": 42}, {"order": 43}]])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_pretty_printed_file_is_told_of_json_lines(bare, tmp_path, document, newline):
    content = f"\n{json.dumps(document, indent=2)}".replace("\n", newline).encode("utf-8-sig")
    said = bare.error(2, "enqueue", "mail", "--url", tmp_path / "app.db", stdin=content)
    assert "looks like one document" in said
    assert "JSON Lines" in said


@pytest.mark.parametrize("content", [b'1\n{"order":\n', b'{"order":', b"{order\n"])
def test_a_broken_line_is_not_taken_for_a_document(bare, content):
    assert "is not JSON" in bare.error(2, "enqueue", "mail", stdin=content)


def test_the_input_is_not_held_in_memory(cli, live_store, tmp_path):
    path, line, count = tmp_path / "jobs.jsonl", json.dumps("a" * 2**16), 512
    path.write_text(f"{line}\n" * count)
    tracemalloc.start()
    try:
        ids = cli.json("enqueue", "mail", "--file", path)["ids"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert len(set(ids)) == live_store.queue("mail").stats().ready == count


def test_an_endless_line_is_refused(bare):
    assert "line 1 is longer" in bare.error(2, "enqueue", "mail", "--file", "/dev/zero")


def test_input_that_does_not_fit_in_a_temporary_file_adds_nothing(tmp_path):
    limit = "from resource import *; setrlimit(RLIMIT_FSIZE, (2**21, 2**21))"
    program = f"{limit}; from alkstore.cli import main; main()"
    command = [sys.executable, "-c", program, "enqueue", "mail", "--url", tmp_path / "app.db"]
    lines = f"{json.dumps('a' * 1000)}\n" * 3000
    outcome = subprocess.run(command, input=lines, text=True, capture_output=True, check=False)
    assert outcome.returncode == 2
    assert "$TMPDIR" in outcome.stderr
    assert not (tmp_path / "app.db").exists()


def test_an_amount_is_exact_as_a_string_and_a_double_as_a_number(cli, live_store):
    cli.ok("enqueue", "n", '{"number":12345678901234567.89,"text":"12345678901234567.89"}')
    job = live_store.queue("n").get_job(1)
    assert job.payload == {"number": 12345678901234568.0, "text": "12345678901234567.89"}
