import os
import subprocess
import sys

from modelspec.backends.lowering import compiled, dispatch
from modelspec.backends.lowering.program import Program, Step

SCRIPT = """
import numpy as np
from modelspec.backends.lowering import dispatch
from modelspec.backends.lowering.program import Program, Step
from modelspec.backends.kernels.tiles import Grid, Operand, Reduction, row_sums

program = Program(("x0", "x1"), (Step("t0", "multiply", ("x0", "x1")),), ("t0",))
values = np.arange(100.0)[None]
with dispatch.pinned(compiled=True):
    (sums,) = row_sums(program, [Operand(values), Operand(right=values)], [Reduction(0, values**0)], Grid(100, 100))
print(int(sums.sum()))
"""


def test_processes_share_an_empty_cache_and_do_without_one(tmp_path):
    cache, home = tmp_path / "cache", tmp_path / "home"
    home.touch()  # a file, so that not even root can write under it
    plain = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    settings = [{"MODELSPEC_CACHE": str(cache)}] * 2 + [{"HOME": str(home)}]
    children = [
        subprocess.Popen([sys.executable, "-c", SCRIPT], env=plain | each, stdout=-1, stderr=-1, text=True)
        for each in settings
    ]
    assert [child.communicate(timeout=120) for child in children] == [(f"{4950**2}\n", "")] * 3
    assert [path.suffix for path in cache.iterdir() if path.is_file()] == [".py"]
    assert list(cache.rglob("*.nbc"))


def test_a_loop_is_compiled_once_the_work_repays_it():
    program = Program(("x0",), (Step("t0", "counted", ("x0",)),), ("t0",))
    assert not dispatch.should_compile(program, dispatch.TO_LOAD // 2, lambda: True)
    assert not dispatch.should_compile(program, dispatch.TO_IMPORT, lambda: False)
    assert dispatch.should_compile(program, dispatch.SMALLEST_LOOP, lambda: True)
    assert dispatch.should_compile(program, dispatch.TO_COMPILE, lambda: False)
    assert not dispatch.should_compile(program, dispatch.SMALLEST_LOOP - 1, lambda: True)


def test_damaged_files_in_the_cache_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELSPEC_CACHE", str(tmp_path))
    program = Program(("x0", "x1"), (Step("t0", "multiply", ("x0", "x1")),), ("t0",))
    parts, afresh = compiled.plan(program, (compiled.ROW, compiled.COLUMN)), compiled._loop.__wrapped__
    afresh(parts)
    for suffix, share in ((".py", 0.5), (".nbi", 0), (".nbc", 0.5)):
        (path,) = tmp_path.rglob(f"*{suffix}")
        os.truncate(path, int(share * path.stat().st_size))
        assert afresh(parts).signatures
        assert afresh(parts).stats.cache_hits
