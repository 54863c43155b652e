import importlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

from modelspec.backends.runtime import threads
from modelspec.errors import UsageError


@pytest.mark.parametrize("setting", ["0", "two", "1.5"])
def test_a_bad_number_of_threads_is_named(setting, monkeypatch):
    monkeypatch.setenv("MODELSPEC_THREADS", setting)
    with pytest.raises(UsageError, match="MODELSPEC_THREADS must be a whole number"):
        threads.thread_count()


def test_a_containers_quota_limits_the_cores(monkeypatch):
    """A test cannot set its own quota, so loky is told of 64 cores with a quota of 3."""
    loky = importlib.import_module("joblib.externals.loky.backend.context")
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr(loky, "_cpu_count_affinity", lambda _: 64)
    monkeypatch.setattr(loky, "_cpu_count_cgroup", lambda _: 3)
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    monkeypatch.delenv("MODELSPEC_THREADS", raising=False)
    assert threads.thread_count() == 3


def test_blas_is_quiet_until_the_last_thread_leaves_and_is_then_as_it_was():
    def limits():
        return {each["num_threads"] for each in threads._controller().select(user_api="blas").info()}

    def set_limit(count):  # from a thread that ends, and so gives up its control of OpenBLAS
        setter = threading.Thread(target=threadpool_limits, args=(count, "blas"))
        setter.start()
        setter.join()

    if not (before := limits()):
        pytest.skip("threadpoolctl cannot control this BLAS")
    set_limit(3)
    try:
        with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
            one, other, free = threads.quiet_blas(), threads.quiet_blas(), second.submit(limits).result()
            first.submit(one.__enter__).result()
            second.submit(other.__enter__).result()
            first.submit(one.__exit__, None, None, None).result()
            during = second.submit(limits).result()
            second.submit(other.__exit__, None, None, None).result()
            assert (during, second.submit(limits).result()) == ({1}, free)
    finally:
        set_limit(max(before))
