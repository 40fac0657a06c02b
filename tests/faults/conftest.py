import resource
import signal

import psutil
import pytest


@pytest.fixture
def capped():
    """Half a GiB more memory, and ten seconds of CPU."""

    def too_slow(*_):
        pytest.fail("it took more than ten seconds of CPU")

    before = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, too_slow)
    signal.setitimer(signal.ITIMER_PROF, 10)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, handler)
