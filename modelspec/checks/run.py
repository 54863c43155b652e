"""Runs the checks that apply to a fit."""

from collections.abc import Callable

from modelspec.checks import weights
from modelspec.checks.agreement import methods_agree
from modelspec.checks.distribution import chances_are_possible, distribution_fits
from modelspec.checks.exclusion import exclusion_restriction
from modelspec.checks.nuisance import nuisance_fits
from modelspec.checks.response import missing_at_random
from modelspec.checks.selection import removed_terms
from modelspec.checks.strength import shadow_is_strong
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Check, Checks, Finding
from modelspec.graphs.registry import Registry
from modelspec.inference.estimate import Estimate

# Each gives None where it does not apply, and raises where it applies but cannot run.
CHECKS: dict[str, Callable[[CheckedFit], Finding | None]] = {
    "shadow strength": shadow_is_strong,
    "nuisance model": nuisance_fits,
    "outcome distribution": distribution_fits,
    "chances of responding": chances_are_possible,
    "agreement": methods_agree,
    "missing at random": missing_at_random,
    "spare moments": weights.overidentification,
    "balance": weights.balance,
    "effective size": weights.effective_size,
    "extreme weights": weights.extreme_chances,
    "roots": weights.one_root,
    "heavy tails": weights.light_tails,
    "exclusion restriction": exclusion_restriction,
    "removed terms": removed_terms,
}


def run_checks(estimate: Estimate, registry: Registry) -> Checks:
    """Those that the method declares and that of a penalty, where they apply to this fit."""
    subject = CheckedFit(estimate, registry)
    declared = (*registry.methods[str(subject.spec.method)].checks, "removed terms")
    findings = {name: subject.attempt(check) for name, check in CHECKS.items() if name in declared}
    return Checks(tuple(Check(name, **vars(found)) for name, found in findings.items() if found))
