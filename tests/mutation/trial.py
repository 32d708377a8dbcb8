"""Runs one test file against one version of a module, in a fork. No file is changed."""

import os
import resource
import signal
import sys
from typing import NamedTuple

import pytest

PYTEST_OPTIONS = [
    *["-x", "-q", "--noconftest", "--assert=plain", "--tb=no", "--capture=no", "--import-mode=importlib"],
    *["-c", os.devnull, "--rootdir=.", "-W", "error", "-p", "no:cacheprovider"],
]
MEMORY_LIMIT = 2 * 1024**3


class Trial(NamedTuple):
    passed: bool
    timed_out: bool
    cpu_seconds: float


class Verdict:
    """Leaves at the first failure, since describing it would cost more than finding it."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if call.excinfo is not None:
            os._exit(1)


def run(module, tree, test_file, cpu_limit) -> Trial:
    # Outside the fork, so that a mutant which is not Python stops the run and is not counted as killed.
    code = compile(tree, module.__file__, "exec")
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        status = 1
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
            # CPU time, so that a busy machine does not kill mutants.
            signal.setitimer(signal.ITIMER_PROF, cpu_limit)
            _install(module, code)
            status = pytest.main([*PYTEST_OPTIONS, test_file], plugins=[Verdict()])
        finally:
            os._exit(status)
    _, status, usage = os.wait4(child, 0)
    return Trial(status == 0, os.waitstatus_to_exitcode(status) == -signal.SIGPROF, usage.ru_utime + usage.ru_stime)


def _install(module, code):
    """Run the module again, and hand its new definitions to the modules that imported the old ones."""
    old = dict(vars(module))
    exec(code, vars(module))
    for name, importer in list(sys.modules.items()):
        if name.startswith("alkstore") and importer is not module:
            shared = [key for key, value in vars(importer).items() if key in old and old[key] is value]
            vars(importer).update({key: vars(module)[key] for key in shared if not key.startswith("__")})
