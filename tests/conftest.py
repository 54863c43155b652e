from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared(checkout):
    """The folder of real data and reference answers beside the checkout, which is not ours to distribute."""
    folder = checkout.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
