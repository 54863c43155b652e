"""What a method of your own is made of. docs/extending.md has the recipe."""

from modelspec.backends.kernels.stack import Block
from modelspec.estimators.moments.equations import equations, predictors
from modelspec.graphs.moments import summand
from modelspec.submodels.propensity import response_model
from modelspec.submodels.regression import complete_case

__all__ = ["Block", "complete_case", "equations", "predictors", "response_model", "summand"]
