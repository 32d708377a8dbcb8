"""Real child processes that a test can talk to, freeze and kill."""

import multiprocessing
import os
import signal
import tempfile
import traceback
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import alkstore
from tests.support.blocking import BackgroundLoop
from tests.support.waiting import PATIENCE_S

LIFETIME_S = 300

# Children are forked from a server that has paid for the imports and holds no connection or thread.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["aiosqlite", "alkstore", "alkstore.testing", "psycopg", "pytest"])


@dataclass(frozen=True)
class StoreAddress:
    """What another process needs to open the test's store."""

    url: str
    options: dict = field(default_factory=dict)
    api: str = "sync"

    def using(self, api):
        return replace(self, api=api)

    @contextmanager
    def open(self, **options):
        """A store with a sync face, whichever API is behind it."""
        options = self.options | options
        with ExitStack() as stack:
            if self.api == "sync":
                store = alkstore.open(self.url, **options)
            else:
                loop = BackgroundLoop()
                stack.callback(loop.close)
                store = loop.call(alkstore.aopen, self.url, **options)
            stack.callback(store.close)
            yield store


class Parent:
    """The child's end of the conversation."""

    def __init__(self, pipe):
        self._pipe = pipe

    def send(self, message=None):
        self._pipe.send(("message", message))

    def receive(self):
        return self._pipe.recv()

    def has_spoken(self):
        return self._pipe.poll()


class Child:
    """Runs `function(parent, *args)`. The function must be importable, and the arguments picklable."""

    def __init__(self, function, args, stderr_path):
        self._pipe, theirs = _CONTEXT.Pipe()
        self._stderr_path = stderr_path
        self._process = _CONTEXT.Process(target=_run, args=(function, args, theirs, stderr_path))
        with theirs:
            self._process.start()
        self.pid = self._process.pid

    @property
    def alive(self):
        return self._process.is_alive()

    @property
    def stderr(self):
        return self._stderr_path.read_text()

    def send(self, message=None):
        self._pipe.send(message)

    def receive(self):
        return self._expect("message")

    def result(self):
        """What the function returned, once the process has exited cleanly."""
        value = self._expect("result")
        assert self.wait() == 0, self.stderr
        return value

    def wait(self):
        """The exit code: minus the signal's number, if one ended the process."""
        self._process.join(PATIENCE_S)
        assert not self.alive, f"the child did not exit\n{self.stderr}"
        return self._process.exitcode

    def signal(self, number):
        if self.alive:
            os.kill(self.pid, number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        self._process.kill()
        return self.wait()

    def close(self):
        self.kill()
        self._process.close()
        self._pipe.close()

    def _expect(self, expected):
        assert self._pipe.poll(PATIENCE_S), f"the child sent no {expected}\n{self.stderr}"
        try:
            kind, value = self._pipe.recv()
        except EOFError:
            raise AssertionError(f"the child exited with {self.wait()}\n{self.stderr}") from None
        assert kind == expected, f"expected a {expected}, but the child sent this {kind}:\n{value}"
        return value


class Children(ExitStack):
    """Starts children, and kills those that outlive its `with` block."""

    def start(self, function, /, *args):
        descriptor, stderr_path = tempfile.mkstemp(prefix="alkstore-child-")
        os.close(descriptor)
        self.callback(os.unlink, stderr_path)
        child = Child(function, args, Path(stderr_path))
        self.callback(child.close)
        return child

    def run(self, function, /, *args):
        return self.start(function, *args).result()


def release_together(children):
    """A starting gate for children that call `wait_at_gate`."""
    for child in children:
        child.receive()
    for child in children:
        child.send()


def wait_at_gate(parent):
    parent.send()
    parent.receive()


def fork(function):
    """Call `function` in a bare fork of this child. Returns a call that waits for it to succeed."""
    if (pid := os.fork()) == 0:
        signal.alarm(2 * PATIENCE_S)  # Alarms are not inherited.
        try:
            function()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def join():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code == 0, f"the fork exited with {code}"

    return join


def _run(function, args, pipe, stderr_path):
    signal.alarm(LIFETIME_S)  # No child lingers, even if the test run itself is killed.
    with stderr_path.open("a") as stderr:
        os.dup2(stderr.fileno(), 2)
    try:
        pipe.send(("result", function(Parent(pipe), *args)))
    except BaseException:
        pipe.send(("failure", traceback.format_exc() + stderr_path.read_text()))
        raise
