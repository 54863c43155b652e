"""What a formula's penalty asks for on its data: the price of a term, and the terms that are never removed."""

from dataclasses import dataclass

import numpy as np

from modelspec.design import Design
from modelspec.graphs.penalties import Penalty
from modelspec.graphs.registry import Registry
from modelspec.penalized.stepwise import Stepwise
from modelspec.spec import PenaltySpec, Term, Terms

_EBIC = 0.65  # γ of the extended BIC, which is consistent for up to n^(1 / (2 - 2γ)) candidates


def term_lists(design: Design) -> dict[str, Terms]:
    """The blocks that a penalty acts on."""
    spec = design.spec
    return {"outcome": spec.outcome.terms} | ({} if spec.propensity is None else {"propensity": spec.propensity})


def _bic_prices(design: Design, registry: Registry) -> dict[str, float]:
    """The extended BIC's log N + 2γ log p for the regression, and B log N, B = max(log log s, 1), for the propensity.

    A term that is lost from the propensity biases every estimate, so its price grows more slowly.
    """
    sizes = {block: len(design.encoder(terms).labels) for block, terms in term_lists(design).items()}
    sizes["outcome"] = len(registry.moments.start) if registry.moments else sizes["outcome"]
    base = np.log(design.counts.sum())
    return {
        "outcome": float(base + 2 * _EBIC * np.log(max(sizes["outcome"] - 1, 1))),
        "propensity": float(base * max(np.log(np.log(max(sum(sizes.values()), 2))), 1.0)),
    }


def predictors_of(design: Design, terms: list[Term], price: float) -> set[Term]:
    """The regression's terms that predict a column of any of these, on the observed rows."""
    stepwise, found = Stepwise(design, design.spec.outcome.terms, np.flatnonzero(design.observed)), set[Term]()
    for term in terms:
        # A product of the term predicts it, but is no confounder of it.
        barred = [each for each in stepwise.terms if each.columns & term.columns]
        for column in stepwise.columns[term]:
            found |= stepwise.forward(column, (), price, stepwise.size / np.log(stepwise.size), barred)
    return found


def _double_selection(design: Design, kept: list[Term], price: float) -> set[tuple[str, str]]:
    """The terms whose loss could bias the kept ones, though they are too weak in their own block to be selected.

    Those are the regression's terms that predict a kept term (Belloni, Chernozhukov and Hansen 2014), and the
    propensity's other terms that predict the outcome.
    """
    spec, rows = design.spec, np.flatnonzero(design.observed)
    retained = {("outcome", term.label) for term in predictors_of(design, kept, price)}
    extra = (spec.propensity or Terms()).without(spec.outcome_columns)
    if outside := [term for term in extra.terms if not term.columns <= spec.outcome.terms.columns]:
        stepwise = Stepwise(design, spec.outcome.terms.union(extra), rows, design.response(spec.outcome).values[rows])
        found = stepwise.forward(-1, kept, price, stepwise.size / np.log(stepwise.size))
        retained |= {("propensity", term.label) for term in outside if term in found}
    return retained


@dataclass(frozen=True)
class Rules:
    """`bic` is the price of a degree of freedom in each block. `retained` are (block, term) pairs kept beside keep=."""

    spec: PenaltySpec
    penalty: Penalty
    bic: dict[str, float]
    retained: frozenset[tuple[str, str]]

    @staticmethod
    def of(design: Design, registry: Registry) -> Rules:
        """Those of the design's formula."""
        spec, prices = design.spec.penalty, _bic_prices(design, registry)
        assert spec is not None
        kept = [] if registry.moments else [each for each in design.spec.outcome.terms.terms if each.label in spec.keep]
        retained = _double_selection(design, kept, prices["outcome"]) if kept else set()
        return Rules(spec, registry.penalties[spec.name], prices, frozenset(retained))

    def price(self, block: str) -> float:
        """The criterion's charge for a degree of freedom: 2 unless it is BIC."""
        return self.bic.get(block, 0.0) if self.spec.tune == "bic" else 2.0

    def strength(self, block: str) -> float | None:
        """A block's fixed strength, or None if it is tuned."""
        return self.spec.outcome if block == "outcome" else self.spec.propensity

    def frees(self, block: str, label: str) -> bool:
        """Whether a term is never penalized."""
        return label in self.spec.keep or (block, label) in self.retained
