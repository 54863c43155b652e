import warnings

import pytest

import modelspec as ms


@pytest.fixture(scope="session")
def checked():
    """Fit, whatever the fit warns of, and run the checks, which must not warn."""

    def run(formula, data, **options):
        with warnings.catch_warnings(action="ignore", category=ms.ModelspecWarning):
            fit = ms.fit(formula, data, **options)
        return fit.check()

    return run
