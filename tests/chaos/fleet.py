"""The processes under test: who is running, and whether they are getting anywhere."""

import itertools
import signal
from typing import NamedTuple

from tests.chaos import roles
from tests.chaos.journal import Pen
from tests.support.waiting import wait_until

# In a long run, a process may escape the kills for longer than a test's child is normally allowed to live.
LIFETIME_S = 1800


class Post(NamedTuple):
    role: object
    api: str
    sign_of_work: str

    @property
    def name(self):
        return f"{self.role.__name__} ({self.api})"


PRODUCERS = [Post(roles.produce, api, "committed") for api in ("sync", "async")]
WORKERS = [Post(roles.work, api, "acked") for api in ("sync", "async")]
SUBSCRIBER = Post(roles.subscribe, "async", "read")
POSTS = [*PRODUCERS, *WORKERS, SUBSCRIBER]


def serve(_parent, post, journal_path, *arguments):
    signal.alarm(LIFETIME_S)
    post.role(Pen(journal_path, post.name), *arguments)


class Fleet:
    def __init__(self, children, journal, addresses, seed):
        """`addresses` has one for each API."""
        self.members = {}
        self._children, self._journal, self._addresses, self._seed = children, journal, addresses, seed
        self._lives = itertools.count(1)

    def fill(self, posts=POSTS):
        for post in posts:
            if post not in self.members:
                self._start(post)

    def kill(self, post):
        child = self.members.pop(post)
        assert child.kill() == -signal.SIGKILL, f"{post.name} had already ended\n{child.stderr[-4000:]}"

    def wait_for(self, condition, what):
        def met():
            for post, child in self.members.items():
                assert child.alive, f"{post.name} ended by itself\n{child.stderr[-4000:]}"
            return condition()

        try:
            return wait_until(met, 60, interval=0.01)
        except AssertionError as error:
            logs = "".join(f"\n--- {post.name}\n{child.stderr[-1500:]}" for post, child in self.members.items())
            raise AssertionError(f"while waiting for {what}: {error}{logs}") from None

    def wait_for_more(self, *kinds):
        before = {kind: self._journal.count(kind) for kind in kinds}
        self.wait_for(lambda: all(self._journal.count(kind) > before[kind] for kind in kinds), f"more of {kinds}")

    def wait_until_each_has_worked(self):
        """A process that is alive but idle would otherwise hide behind another in the same role."""
        tally = self._journal.tally
        before = {key: tally[key] for key in [(post.name, post.sign_of_work) for post in POSTS]}
        self.wait_for_more("projected")
        for key, count in before.items():
            self.wait_for(lambda key=key, count=count: tally[key] > count, key)

    def _start(self, post):
        tally, ready = self._journal.tally, (post.name, "ready")
        before = tally[ready]
        if post is SUBSCRIBER:
            readings = self._journal.entries["read"]
            arguments = [readings[-1][1] if readings else 0]
        else:
            arguments = [self._seed, next(self._lives)]
        self.members[post] = self._children.start(
            serve, post, self._journal.path, self._addresses[post.api], *arguments
        )
        self.wait_for(lambda: tally[ready] > before, f"{post.name} to start")
