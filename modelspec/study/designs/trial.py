"""A trial whose patients drop out over its visits."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from modelspec.study.designs.study import Floats, Population, Study, Truth, bernoulli, in_block


@dataclass(frozen=True, kw_only=True)
class Trial(Study):
    """A trial of `rows` patients in long form: `patient`, `arm` (placebo or drug), `baseline`, `week` and `score`.

    Visits are two weeks apart, and a lower score is better. The drug's `effect` grows evenly to the last visit. Before
    each visit a patient may leave, and more likely so on placebo or after a high score, which is dropout at random.
    `gaps` is the chance of missing a visit and coming back. A binomial `score` is a Markov chain of 0 and 1, in which
    the last score and the arm act on the log odds. A missed visit has a row with no score.
    """

    rows: int = 300
    visits: int = 4
    effect: float = -3.0
    gaps: float = 0.0
    family: Literal["gaussian", "binomial"] = "gaussian"

    @property
    def regression(self) -> str:
        """The analysis at the last visit."""
        return f"score ~ arm{' + baseline' * (self.family == 'gaussian')} | visits(time=week, id=patient)"

    @property
    def truth(self) -> Truth:
        """The regression's coefficients."""
        if self.family == "gaussian":
            return in_block("outcome", {"Intercept": 4.0, "arm[T.drug]": self.effect, "baseline": 0.6})
        risks = np.full(2, 0.5)
        for _ in range(self.visits):
            risks = risks * self._risk(np.arange(2.0), 1.0) + (1 - risks) * self._risk(np.arange(2.0), 0.0)
        placebo, drug = special.logit(risks)
        return in_block("outcome", {"Intercept": placebo, "arm[T.drug]": drug - placebo})

    def _risk(self, drug: Floats, last: Floats | float) -> Floats:
        return np.asarray(special.expit(-1 + 2 * last + self.effect / 6 * drug))

    def _scores(self, rng: np.random.Generator, drug: Floats, baseline: Floats) -> Floats:
        """(rows, visits). Normal errors have a standard deviation that grows to 6, and correlations 0.75 ** lag."""
        if self.family == "binomial":
            scores = [baseline]
            for _ in range(self.visits):
                scores.append(bernoulli(rng, self._risk(drug, scores[-1])))
            return np.column_stack(scores[1:])
        times = np.arange(1, self.visits + 1)
        root = np.linalg.cholesky(0.75 ** abs(times[:, None] - times))
        errors = rng.standard_normal((self.rows, self.visits)) @ root.T
        last, share = 4 + self.effect * drug + 0.6 * baseline, times / self.visits
        return np.asarray(baseline[:, None] + np.outer(last - baseline, share) + (4 + 2 * share) * errors).round(1)

    def population(self, rng: np.random.Generator) -> Population:
        """Draw every visit. The chance of keeping each is 0 or 1, since leaving is drawn here."""
        drug, binary = (np.arange(self.rows) % 2).astype(np.float64), self.family == "binomial"
        baseline = bernoulli(rng, np.full(self.rows, 0.5)) if binary else np.round(rng.normal(24, 4, self.rows))
        scores = self._scores(rng, drug, baseline)
        last = np.column_stack([np.full(self.rows, 0.5) if binary else baseline, scores[:, :-1]])
        worse = 2.0 * (last - 0.5) if binary else 0.2 * (last - 22)
        risk = special.expit(-1.1 - np.log(self.visits) + 1.4 * (0.5 - drug[:, None]) + worse)
        stays = np.cumprod(rng.random(scores.shape) >= risk, axis=1)
        kept = stays * ((rng.random(scores.shape) >= self.gaps) | (np.diff(stays, append=0) < 0))
        patient, visit = np.indices(scores.shape).reshape(2, -1)
        arm = pd.Categorical.from_codes(patient % 2, pd.Index(["placebo", "drug"]))
        columns = {
            "patient": patient + 1,
            "arm": arm,
            "baseline": baseline[patient],
            "week": 2 * visit + 2,
            "score": scores.ravel(),
        }
        return Population(pd.DataFrame(columns), kept.ravel().astype(np.float64))

    @property
    def outcomes(self) -> list[str]:
        """The column that goes missing."""
        return ["score"]
