"""A modelling language for regressions whose outcome is missing for some rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from modelspec.errors import DataError, FitError, FormulaError, ModelspecError, ModelspecWarning, UsageError

if TYPE_CHECKING:
    from modelspec.comparing import compare
    from modelspec.design import read_table
    from modelspec.graphs.families import Family
    from modelspec.graphs.links import Link
    from modelspec.graphs.moments import Moments
    from modelspec.graphs.penalties import Penalty
    from modelspec.model import Model, fit
    from modelspec.report.folder.saved import load
    from modelspec.results.bootstrap import Bootstrap
    from modelspec.results.comparison import Comparison
    from modelspec.results.fit import Fit
    from modelspec.study.designs import example_data
    from modelspec.study.runner import check, run
    from modelspec.study.simulate import simulate

__version__ = "0.1.0"

__all__ = [
    "Bootstrap", "Comparison", "DataError", "Family", "Fit", "FitError", "FormulaError", "Link", "Model",
    "ModelspecError", "ModelspecWarning", "Moments", "Penalty", "UsageError", "check", "compare", "example_data", "fit",
    "load", "read_table", "run", "simulate",
]  # fmt: skip

# Each name is imported when it is first used, so that a program pays only for what it calls.
_HOMES = {
    "Bootstrap": "results.bootstrap",
    "Comparison": "results.comparison",
    "Family": "graphs.families",
    "Fit": "results.fit",
    "Link": "graphs.links",
    "Model": "model",
    "Moments": "graphs.moments",
    "Penalty": "graphs.penalties",
    "check": "study.runner",
    "compare": "comparing",
    "example_data": "study.designs",
    "fit": "model",
    "load": "results.saved",
    "read_table": "design",
    "run": "study.runner",
    "simulate": "study.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'modelspec' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"modelspec.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
