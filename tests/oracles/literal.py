"""Each objective written out as in its paper, with n by n arrays and no code from the project.

Rows are a dict of column arrays, with NaN in `y` where it is missing. Weights `w` sum to one. A list of terms is a list
of functions of such a dict, which broadcast, so another row's shadow is substituted by passing it in.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

HERMITE_NODES, HERMITE_WEIGHTS = special.roots_hermitenorm(60)
HERMITE_WEIGHTS = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()

MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "gaussian": lambda eta: eta,
    "poisson": np.exp,
    "negbinomial": np.exp,
    "gamma": np.exp,
}


@dataclass(frozen=True)
class Regression:
    """The law of one column. Its parameters are an intercept, a slope for each term, and any log dispersion."""

    response: str
    terms: list
    kind: str

    @property
    def width(self):
        return 1 + len(self.terms)

    @property
    def size(self):
        return self.width + (self.kind in ("gaussian", "negbinomial", "gamma"))

    def matrix(self, rows):
        return np.column_stack([np.ones(len(rows["z"])), *(term(rows) for term in self.terms)])

    def predictor(self, theta, rows):
        return theta[0] + sum(slope * term(rows) for slope, term in zip(theta[1:], self.terms, strict=False))

    def log_density(self, theta, rows):
        y, eta, scale = rows[self.response], self.predictor(theta, rows), np.exp(theta[-1])
        if self.kind == "logit":
            return y * eta - np.logaddexp(0, eta)
        if self.kind == "probit":
            return special.log_ndtr((2 * y - 1) * eta)
        if self.kind == "cloglog":
            return y * np.log(-np.expm1(-np.exp(eta))) - (1 - y) * np.exp(eta)
        if self.kind == "gaussian":
            return -0.5 * ((y - eta) / scale) ** 2 - np.log(scale * np.sqrt(2 * np.pi))
        if self.kind == "poisson":
            return y * eta - np.exp(eta) - special.gammaln(y + 1)
        if self.kind == "gamma":
            return scale * (np.log(scale * y) - eta - y * np.exp(-eta)) - np.log(y) - special.gammaln(scale)
        choose = special.gammaln(y + scale) - special.gammaln(scale) - special.gammaln(y + 1)
        return choose + y * eta + scale * np.log(scale) - (y + scale) * np.log(scale + np.exp(eta))

    def fit(self, rows, w):
        return maximize(lambda theta: w @ self.log_density(theta, rows), np.zeros(self.size))

    def nodes(self, theta, rows):
        """Values (n, k) of the response, and their chances (n, k), that sum or integrate over it."""
        eta = self.predictor(theta, rows)[:, None]
        if self.kind == "gaussian":
            return eta + np.exp(theta[-1]) * HERMITE_NODES, HERMITE_WEIGHTS + 0 * eta
        chance = MEANS[self.kind](eta)
        return np.array([0.0, 1.0]) + 0 * eta, np.hstack([1 - chance, chance])


def maximize(objective, start):
    return optimize.minimize(lambda x: -objective(x), start, method="BFGS", jac="3-point", tol=1e-9).x


def take(rows, index):
    return {name: values[index] for name, values in rows.items()}


def down(rows):
    return take(rows, np.s_[:, None])


def chain(links, rows, w):
    """(n, n): log p(u_i | z_j), or log p(z_j | u_i) when the one link models z."""
    return sum(link.log_density(link.fit(rows, w), down(rows) | {"z": rows["z"]}) for link in links)


def cells(columns, rows, w):
    """(n, n): the log of the frequency of u_i among the rows that share z_j."""
    same_u = np.all([rows[name][:, None] == rows[name] for name in columns], axis=0)
    same_z = rows["z"][:, None] == rows["z"]
    return np.log((same_u * w) @ same_z / (w @ same_z))


def pseudo(outcome, nuisance, rows, w):
    seen = np.flatnonzero(~np.isnan(rows["y"]))
    swapped = down(take(rows, seen)) | {"z": rows["z"]}

    def objective(theta):
        m = outcome.log_density(theta, swapped) + nuisance[seen]
        return w[seen] @ (m[np.arange(len(seen)), seen] - np.log(np.exp(m) @ w))

    return objective


def pseudo_given_rest(outcome, shadow, rows, w):
    seen = ~np.isnan(rows["y"])
    observed = take(rows, seen)
    values, chances = shadow.nodes(shadow.fit(rows, w), observed)

    def objective(theta):
        marginal = (np.exp(outcome.log_density(theta, down(observed) | {"z": values})) * chances).sum(axis=1)
        return w[seen] @ (outcome.log_density(theta, observed) - np.log(marginal))

    return objective


def conditional(outcome, nuisance, rows, w):
    seen = ~np.isnan(rows["y"])
    swapped = down(take(rows, seen)) | {"z": rows["z"][seen]}
    pairs = np.triu(np.outer(w[seen], w[seen]), 1)

    def objective(theta):
        m = outcome.log_density(theta, swapped) + nuisance[np.ix_(seen, seen)]
        return -(pairs * np.logaddexp(0, m + m.T - np.diag(m)[:, None] - np.diag(m))).sum()

    return objective


def joint(outcome, second, rows, w):
    """The likelihood of y and of a second column given y: being observed (selection), or a proxy (auxiliary)."""
    seen = ~np.isnan(rows["y"])
    observed, missing = take(rows, seen), take(rows, ~seen)

    def objective(theta):
        beta, gamma = theta[: outcome.size], theta[outcome.size :]
        values, chances = outcome.nodes(beta, missing)
        unseen = (np.exp(second.log_density(gamma, down(missing) | {"y": values})) * chances).sum(axis=1)
        complete = outcome.log_density(beta, observed) + second.log_density(gamma, observed)
        return w[seen] @ complete + w[~seen] @ np.log(unseen)

    return objective


def tilting_moments(outcome, propensity, calibration, rows):
    """A function of (beta, gamma) that gives G, (n, moments), under a canonical link."""
    filled = rows | {"y": np.nan_to_num(rows["y"])}
    x, v, d = outcome.matrix(rows), propensity.matrix(filled), calibration.matrix(rows)

    def moments(theta):
        ratio = rows["r"] / MEANS[propensity.kind](v @ theta[outcome.width :])
        residual = filled["y"] - MEANS[outcome.kind](x @ theta[: outcome.width])
        return np.hstack([(ratio * residual)[:, None] * x, (ratio - 1)[:, None] * d])

    return moments


def tilted(moments, w):
    def objective(theta):
        g = moments(theta)
        return optimize.minimize(
            lambda tilt: np.log(w @ np.exp(g @ tilt)),
            np.zeros(g.shape[1]),
            jac=lambda tilt: special.softmax(np.log(w) + g @ tilt) @ g,
            hess=lambda tilt: np.cov(g.T, aweights=special.softmax(np.log(w) + g @ tilt), ddof=0),
            method="trust-exact",
            options={"gtol": 1e-9, "maxiter": 30},
        ).fun

    return objective
