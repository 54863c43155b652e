import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import modelspec as ms
from modelspec.backends.runtime import parallel, progress, threads
from modelspec.backends.runtime.parallel import run_tasks
from modelspec.errors import warn


def test_workers_give_results_and_warnings_in_order():
    def work(shared, task):
        time.sleep(0.05 * (task == 0))
        warn(f"task {task}")
        return shared + task, threads.thread_count(), os.getpid()

    with pytest.warns(UserWarning, match="task") as raised:
        results, counts, processes = zip(*run_tasks(work, 10, range(4), workers=2, label="Work"), strict=True)
    assert (results, counts) == ((10, 11, 12, 13), (1,) * 4)
    assert os.getpid() not in processes
    assert [str(each.message) for each in raised] == [f"task {task}" for task in range(4)]


def test_only_long_work_moves_to_workers(monkeypatch):
    def processes():
        return run_tasks(lambda *_: os.getpid(), None, range(4), workers=None, label="Work")

    monkeypatch.setenv("MODELSPEC_THREADS", "2")
    assert processes() == [os.getpid()] * 4
    monkeypatch.setattr(parallel, "_WORTH_WORKERS", 0.0)
    assert [each == os.getpid() for each in processes()] == [True, True, False, False]


def test_a_worker_that_dies_is_reported():
    with pytest.raises(ms.ModelspecError, match="worker process ended"):
        run_tasks(lambda *_: os._exit(1), None, range(2), workers=2, label="Work")


def test_progress_must_be_a_flag():
    with pytest.raises(ms.UsageError, match="progress must be True or False"):
        run_tasks(max, 0, range(2), workers=1, label="Work", progress="no")


@pytest.mark.parametrize("workers", [0, -1, 1.5, True, "2"])
def test_a_bad_number_of_workers_is_named(workers):
    with pytest.raises(ms.UsageError, match="workers must be a whole number"):
        run_tasks(max, 0, range(2), workers=workers, label="Work")


def test_progress_shows_for_long_work_alone(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 60.0)
    run_tasks(max, 0, range(3), workers=1, label="Short")
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "DELAY", 0.0)
    with progress.working("Long", 7) as advance, progress.working("Inner"):
        advance(7)
        deadline = time.monotonic() + 60
        while not sys.stderr.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    output, errors = capsys.readouterr()
    assert (output, "Long: 100%" in errors, "Inner" in errors) == ("", True, False)


INTERRUPTED = """
import os, sys, time
from modelspec.backends.runtime.parallel import run_tasks

def wait(*_):
    os.write(1, f"{os.getpid()}{os.linesep}".encode())  # one write, so that two workers' lines cannot mix
    time.sleep(60)

try:
    run_tasks(wait, None, range(9), workers=2, label="Work", progress=False)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_ctrl_c_ends_the_workers_at_once():
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509 - a background job ignores it
    ) as child:
        workers = [int(child.stdout.readline()) for _ in range(2)]
        os.killpg(child.pid, signal.SIGINT)  # a terminal signals the whole group
        assert child.communicate(timeout=20) == (b"", b"")
    assert child.returncode == 130
    for worker in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)


# On a busy machine, a thread of the pool is still removing a semaphore when the program ends.
SLOW_CLEAN_UP = """
import importlib, threading, time
from multiprocessing.connection import Connection
from modelspec.backends.runtime.parallel import run_tasks

def slowed(plain, seconds):
    def slow(argument):
        plain(argument)
        time.sleep(seconds * (threading.current_thread().name == "QueueFeederThread"))
    return slow

locks = importlib.import_module("joblib.externals.loky.backend.synchronize")
locks.sem_unlink, Connection.close = slowed(locks.sem_unlink, 0.4), slowed(Connection.close, 0.1)
print(run_tasks(max, 1, range(3), workers=2, label="Work", progress=False))
time.sleep(0.2)
"""


def test_a_program_that_used_workers_ends_in_silence():
    ran = subprocess.run([sys.executable, "-c", SLOW_CLEAN_UP], capture_output=True, text=True, check=True)
    assert (ran.stdout, ran.stderr) == ("[1, 1, 2]\n", "")


@pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")
def test_a_cluster_that_loses_a_worker_gives_the_serial_draws(tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "died"

    class DieOnce(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "memory" and "run_packed" in key and not marker.exists():
                marker.touch()
                os._exit(1)

    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    data = pd.DataFrame({"z": z, "y": np.where(rng.random(300) < 0.7, rng.normal(z), np.nan)})
    fit = ms.fit("y ~ z | shadow(z) | method(pseudo)", data)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.register_plugin(DieOnce())
        draws = fit.bootstrap(60, seed=1, workers=client).draws
    assert marker.exists()
    pd.testing.assert_frame_equal(draws, fit.bootstrap(60, seed=1, workers=1).draws, check_exact=True)


def test_workers_hold_accelerate_to_one_thread_and_return_other_libraries_warnings():
    def work(_, task):
        warnings.warn("foreign", RuntimeWarning, stacklevel=1)
        return os.environ["VECLIB_MAXIMUM_THREADS"]

    with pytest.warns(RuntimeWarning, match="foreign") as raised:
        assert run_tasks(work, None, range(4), workers=2, label="Work") == ["1"] * 4
    assert len(raised) == 4


def test_the_threads_of_a_dask_worker_keep_their_own_jobs_and_warnings(tmp_path):
    distributed = pytest.importorskip("distributed")

    def work(job, task):
        for half in "ab":  # later tasks end sooner, so that their spans cross
            warn(f"{job}{task}{half}")
            warnings.warn(f"foreign {job}{task}{half}", RuntimeWarning, stacklevel=1)
            time.sleep(0.01 * (8 - task))
        return job, threading.get_ident()

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=4, local_directory=tmp_path, **loopback) as cluster,
        distributed.Client(cluster) as client,
        warnings.catch_warnings(record=True, action="always") as raised,
        ThreadPoolExecutor(2) as pool,
    ):
        results = list(pool.map(lambda job: run_tasks(work, job, range(8), workers=client, label="Work"), "xy"))
    messages = [str(each.message) for each in raised]
    for job, found in zip("xy", results, strict=True):
        assert {name for name, _ in found} == {job}
        assert len({thread for _, thread in found}) > 1
        expected = [f"{kind}{job}{task}{half}" for task in range(8) for kind in ("", "foreign ") for half in "ab"]
        assert [each for each in messages if each.removeprefix("foreign ").startswith(job)] == expected
