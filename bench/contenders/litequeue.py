import json

from litequeue import LiteQueue

from bench.workload import BATCH, BATCHES, PAYLOAD, SINGLES, Stopwatch


def enqueue_one(url):
    queue = LiteQueue(url)
    with Stopwatch(SINGLES) as watch:
        for _ in range(SINGLES):
            queue.put(json.dumps(PAYLOAD))
    return watch.rate


def fill(queue, count):
    with queue.transaction("IMMEDIATE"):
        for _ in range(count):
            queue.put(json.dumps(PAYLOAD))


def enqueue_batch(url):
    queue = LiteQueue(url)
    with Stopwatch(BATCH * BATCHES) as watch:
        for _ in range(BATCHES):
            fill(queue, BATCH)
    return watch.rate


def claim_one(url):
    queue = LiteQueue(url)
    fill(queue, SINGLES)
    with Stopwatch(SINGLES) as watch:
        for _ in range(SINGLES):
            message = queue.pop()
            assert json.loads(message.data)
            assert queue.done(message.message_id, claim_id=message.claim_id)
    return watch.rate
