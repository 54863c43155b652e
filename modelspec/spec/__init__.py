"""What a formula means: term algebra, clause rules and the frozen Spec. Knows nothing of arrays."""

from modelspec.spec.clauses import expand, parse
from modelspec.spec.hypothesis import Hypothesis, parse_hypothesis
from modelspec.spec.records import Nuisance, PenaltySpec, Regression, Spec
from modelspec.spec.terms import Factor, Term, Terms
from modelspec.spec.vocabulary import METHODS, FamilyRule, MethodRule, Vocabulary

__all__ = [
    "METHODS",
    "Factor",
    "FamilyRule",
    "Hypothesis",
    "MethodRule",
    "Nuisance",
    "PenaltySpec",
    "Regression",
    "Spec",
    "Term",
    "Terms",
    "Vocabulary",
    "expand",
    "parse",
    "parse_hypothesis",
]
