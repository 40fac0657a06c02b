import resource
import signal
import time

import psutil
import pytest


@pytest.fixture(scope="session")
def cpu_allowance():
    """In seconds on this machine: some ten times what the costliest refusal takes."""
    start = time.process_time()
    sum(n * n for n in range(2 * 10**6))
    return 40 * (time.process_time() - start)


@pytest.fixture
def capped(cpu_allowance):
    """Half a GiB more memory, and so much CPU that only runaway work uses it up."""

    def runs_away(*_):
        pytest.fail(f"it took more than {cpu_allowance:.0f} seconds of CPU")

    before = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, runs_away)
    signal.setitimer(signal.ITIMER_PROF, cpu_allowance)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, handler)
