"""A factor model with sparse loadings, fitted through custom moments when some rows have no outcomes.

With y = B f + e, independent standard factors f and noise of known variance s, the moments are the distinct entries of
y y' - B B' - s I. modelspec weights them by the propensity, and penalizes and tests the loadings like coefficients.
"""

import numpy as np
import pytensor.tensor as pt

import modelspec as ms
from modelspec.study.designs import FactorExperiment


def factor_moments(outcomes: int, factors: int, noise: float) -> ms.Moments:
    """Return the moments, in the loadings `b<outcome>_<factor>` on or below the diagonal."""
    rows, columns = np.tril_indices(outcomes, m=factors)
    distinct = np.tril_indices(outcomes)

    def moments(theta, y, x):
        loadings = pt.zeros((outcomes, factors))[rows, columns].set(theta)
        return (pt.outer(y, y) - loadings @ loadings.T - noise * np.eye(outcomes))[distinct]

    # The diagonal fixes each factor's place and sign, so it starts positive and is never penalized.
    anchors = tuple(f"b{k + 1}_{k + 1}" for k in range(factors))
    start = {f"b{j + 1}_{k + 1}": 0.0 for j, k in zip(rows, columns, strict=True)} | dict.fromkeys(anchors, 1.0)
    return ms.Moments(moments, start=start, keep=anchors)


def main() -> None:
    """Select the loadings of two factors on four outcomes, and test whether two of them are equal."""
    design = FactorExperiment(rows=1500, factors=2)
    data = design(np.random.default_rng(1))
    moments = factor_moments(outcomes=4, factors=2, noise=design.noise)
    fit = ms.fit("y1 + y2 + y3 + y4 ~ 1 | propensity(u1) | penalty(scad)", data, moments=moments)
    print(fit)
    print(f"True loadings:\n{design.loadings}")
    print(f"Ratio test of b1_1 = b3_1: p = {fit.test('b1_1 = b3_1', kind='ratio').pvalue:.3f}")


if __name__ == "__main__":
    main()
