"""Every threshold that decides a verdict, a check or a refusal, with its reason. θ is on a standardized scale."""

# Solutions

RIVAL = 2.0  # a ratio statistic below which the data cannot tell two solutions apart: AIC's price of a parameter
RAN_OFF = 1.0  # a move of a predictor along a flat direction; one that runs to infinity moves it by over 20

# Weighting

SMALL_CHANCE = 0.01  # of responding: one such unit stands for over a hundred
SHARE_WITHOUT_OVERLAP = 0.1  # of rows with a small chance, at which weighting is refused: its solutions are nonsense
CERTAIN_TO_RESPOND = 1 - 1e-4  # a fitted chance that only separation gives
COLLAPSED_SHARE = 0.1  # of the effective sample size, below which a few weighted units decide the fit
FEWEST_UNITS = 2  # an effective sample size; weights that rest on one unit are no solution

# Verdicts on coefficients

RIVALS_CLOSE = 0.05  # standard errors between rival solutions; past this the printed digits differ, so it is weak
RIVALS_APART = 0.15  # the same between limits at infinity; past this there is no one estimate
SATURATED = 5.0  # distance from the start at which a binary model predicts 0 or 1 for most rows
NEAR_START = 0.25  # the most that a coefficient may have moved in such a fit, and still be reported
FEW_EVENTS = 9  # Wald intervals need about ten events
WIDE_ERROR = 1.0  # a standard error for a column of unit variance; past it the objective is far from quadratic
NO_VARIANCE = 0.25  # the share of a variance that the sandwich shows; below it the error is under half the true one
LOW_VARIANCE = 0.7  # below this share a 95% interval covers under 90% of the time
