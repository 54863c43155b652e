"""A wheel, built through the source distribution, holds the whole package and nothing else."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SOURCES = ["modelspec", "backends", "grammar"]


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    # A copy, because setuptools reuses the file lists that an earlier build left in the checkout.
    source = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        shutil.copytree(checkout / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(checkout / name, source)
    built = subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation"], cwd=source, capture_output=True, text=True, check=False
    )
    assert built.returncode == 0, built.stdout + built.stderr
    return next((source / "dist").glob("*.whl"))


def test_the_wheel_holds_every_source_and_data_file_under_one_name(wheel, checkout):
    expected = {
        (Path(folder).relative_to(checkout) / name).as_posix()
        for folder, _, names in os.walk(checkout / "modelspec", followlinks=True)
        for name in names
        if "__pycache__" not in folder and not name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert any(name.endswith(".lark") for name in expected)


def test_the_wheel_fits_a_model_away_from_the_checkout(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    program = (
        "import modelspec as ms, modelspec.backends, modelspec.grammar\n"
        "ms.fit('y ~ u1 + u2 + z | shadow(z)', ms.example_data())\n"
        "print(ms.__file__, modelspec.backends.__file__, modelspec.grammar.__file__, sep='\\n')"
    )
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    assert [Path(line).is_relative_to(tmp_path.resolve()) for line in ran.stdout.splitlines()] == [True] * 3
