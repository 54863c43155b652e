"""A modelling language for regressions whose outcome is missing for some rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from modelspec.errors import DataError, FitError, FormulaError, ModelspecError, ModelspecWarning, UsageError
from modelspec.version import __version__ as __version__

if TYPE_CHECKING:
    from modelspec.api.bootstrap import Bootstrap
    from modelspec.api.comparing import compare
    from modelspec.api.comparison import Comparison, load
    from modelspec.api.fit import Fit
    from modelspec.api.model import Model, fit
    from modelspec.api.shadows import shadows
    from modelspec.design import read_table
    from modelspec.graphs.families import Family
    from modelspec.graphs.links import Link
    from modelspec.graphs.moments import Moments
    from modelspec.graphs.penalties import Penalty
    from modelspec.graphs.registry import Method
    from modelspec.study.designs import example_data
    from modelspec.study.runner import check, run
    from modelspec.study.simulate import simulate

__all__ = [
    "Bootstrap", "Comparison", "DataError", "Family", "Fit", "FitError", "FormulaError", "Link", "Method",
    "Model", "ModelspecError", "ModelspecWarning", "Moments", "Penalty", "UsageError", "check", "compare",
    "example_data", "fit", "load", "read_table", "run", "shadows", "simulate",
]  # fmt: skip

# Each name is imported when it is first used, so that a program pays only for what it calls.
_HOMES = {
    "Bootstrap": "api.bootstrap",
    "Comparison": "api.comparison",
    "Family": "graphs.families",
    "Fit": "api.fit",
    "Link": "graphs.links",
    "Method": "graphs.registry",
    "Model": "api.model",
    "Moments": "graphs.moments",
    "Penalty": "graphs.penalties",
    "check": "study.runner",
    "compare": "api.comparing",
    "example_data": "study.designs",
    "fit": "api.model",
    "load": "api.comparison",
    "read_table": "design",
    "run": "study.runner",
    "shadows": "api.shadows",
    "simulate": "study.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'modelspec' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"modelspec.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
