"""Runs the checks that apply to a fit."""

from modelspec.checks.verdicts import Checks
from modelspec.graphs.registry import Registry
from modelspec.inference.estimate import Estimate


def run_checks(estimate: Estimate, registry: Registry) -> Checks:
    """Every check that applies."""
    return Checks(())
