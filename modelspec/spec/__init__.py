"""What a formula means: term algebra, clause rules and the frozen Spec. Knows nothing of arrays."""

from modelspec.spec.clauses import expand, parse
from modelspec.spec.hypothesis import Hypothesis, parse_hypothesis
from modelspec.spec.records import Dropout, Incomplete, Nuisance, PenaltySpec, Regression, ReplicateSpec, Spec, Visits
from modelspec.spec.terms import Factor, Term, Terms
from modelspec.spec.vocabulary import METHODS, FamilyRule, MethodRule, Vocabulary

__all__ = [
    "METHODS",
    "Dropout",
    "Factor",
    "FamilyRule",
    "Hypothesis",
    "Incomplete",
    "MethodRule",
    "Nuisance",
    "PenaltySpec",
    "Regression",
    "ReplicateSpec",
    "Spec",
    "Term",
    "Terms",
    "Visits",
    "Vocabulary",
    "expand",
    "parse",
    "parse_hypothesis",
]
