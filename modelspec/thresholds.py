"""The main thresholds behind verdicts, checks and refusals, each with its reason. θ is on a standardized scale."""

# Solutions

RIVAL = 2.0  # a likelihood ratio statistic below which two solutions fit equally well: AIC's penalty for a parameter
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
EXTREME_FIT = 5.0  # distance from the start at which a binary model predicts 0 or 1 for most rows
NEAR_START = 0.25  # the most that a coefficient may have moved in such a fit, and still be reported
FEW_EVENTS = 9  # Wald intervals need about ten events
WIDE_ERROR = 1.0  # a standard error for a column of unit variance; past it the objective is far from quadratic
NO_VARIANCE = 0.25  # E[sandwich] / variance, below which the standard error is under half the true one
LOW_VARIANCE = 0.7  # the same ratio, below which a 95% interval covers under 90% of the time
WORKING_CORRELATION = 0.2  # assumed within a cluster, since one dominant cluster gives no way to estimate it
NEGLIGIBLE_LEVERAGE = 0.02  # a unit with less leverage hides under 4% of its own part in the variance
MOST_FAILED = 0.05  # a share of the replicates that can move their median by 0.06 standard deviations
FARTHEST_LIMIT = 1e3  # standard errors, beyond which a profile likelihood limit is reported as infinite
CLEAR_LEAD = 30.0  # a likelihood ratio statistic on a subsample, past which other local maxima are not pursued

# Checks

CHECK_LEVEL = 0.01  # A fit has up to ten checks, so each objects only at this level.
ONE_SIDED_LEVEL = 0.05  # of the test that 0 ≤ π ≤ 1, whose size reaches this only if some units have π = 1
SMALLEST_GROUP = 10  # units in each group that a check compares, for its normal approximation
# of two methods' own variance, added to their difference's so that a trivial gap is not significant
AGREEMENT_SLACK = 0.1
OTHER_METHOD_LEVEL = 0.05  # for evidence that the other method is the one at fault
IMBALANCE = 0.1  # standard deviations: the usual bar in weighting studies
EXTREME_SHARE = 0.1  # of the population, stood for by units with a small chance; past it they decide the fit
UNITS_PER_MOMENT = 20  # effective units, below which tilting's intervals run short
HEAVY_KURTOSIS = 6.0  # times the family's own; past it tilting did worse than complete cases on real data
MATERIAL_MOVE = 1.0  # standard errors; a bias this large takes a 95% interval's coverage to 83%
CONFOUNDING_LEVEL = 0.05  # of the test of removed terms, which objects only if the move is material as well
WEAK_SHADOW = 10.0  # a Wald statistic on one degree of freedom: the usual bar for an instrument

# Defaults that the data decide

FULL_CELL = 10  # units in a cell, for its frequencies to be usable as a nuisance model
SPARSE_SHARE = 0.05  # of units, the most that may be in smaller cells
# the least probability of a level that is all observed or all missing, to put it down to chance
ONE_SIDED_BY_CHANCE = 1e-3

# Values that are no data

CODE_GAP = 4  # between a code and the data: 9 is far from a scale of 1 to 5, and not from one of 1 to 7
NEGATIVE_CODE_GAP = 6  # the same, below data that are otherwise not negative
COMMON_END = 5  # rows at the end of a scale, so that it ends there and does not thin out as a count does
SUMMED_VALUES = 20  # values whose sum cannot be the next value by chance
RARE_VALUE = 0.05  # a value that more of the rows hold could equal their mean or their largest by chance
FEW_LEVELS = 20  # up to here, a level for every unit may be a small table and not an identifier
FAR_RANGES = 1e5  # times the other values' range; from about ten times this, a logistic fit fails
FAR_SHARE = 0.01  # of the distinct rows at either end; more are a second cluster of values
LARGEST_LOG = 30  # no exposure is beyond e^30, which is 1e13

# Survey designs

UNCOMBINED = 2.0  # the most that CV(mean replicate weight / sampling weight) may be, over CV(mean replicate weight)
# Of a stratum. Were all the variance that of responding, fpc() would here make a standard error 5% too small.
SMALL_FRACTION = 0.1

# Shadows and their confidence sets

PRIOR_SHARE = 0.25  # posterior over prior variance of φ's first term, past which the shadow counts as weak
PRIOR_CONFLICT_LEVEL = 1e-4  # the prior is only rough, so only a gross conflict with it counts
JACKKNIFE_EXCESS = 0.2  # of the jackknife's variance over the sandwich's: about that of 50 effective respondents
FEWEST_STAND_INS = 10  # effective respondents who stand for the missing rows; with fewer, no test of φ holds its level

# Answers

HEAP = 5  # units with one value; fewer are tied by chance
AT_THE_END = 0.01  # of the outcome's range, the distance of the nonrespondents' mean from its end
SHADOW_DEPARTURE = 0.1  # in log odds of responding, for each SD of the shadow: an effect that few could rule out
FRAGILE = 0.1  # in SDs of the outcome: the usual limit of a negligible standardized difference
DISAGREEMENT_LEVEL = 0.05  # of the test that candidate shadows agree, for all pairs together

# Incomplete covariates and visits

LOST_SHARE = 0.2  # of the missing outcomes; past it, the correction leaves out much of what it is to correct
LOST_RATIO = 2.0  # of the odds of being dropped without the outcome to those with it
LOST_Z = 3.0  # so that rows which lack a covariate completely at random are refused once in 700 samples at most
FEWEST_OBSERVED = 10  # values of a column; from fewer, not even its spread is known
DRIFT = 0.5  # standard deviations between chains, over the second half of the sweeps, past which they go on
DRIFT_PVALUE = 0.01  # of the test that the chains still drift, for all the traces together
MONTE_CARLO_SHARE = 0.1  # of a standard error, past which another seed could change what is reported (White 2011)
CONSTANT_BY_CHANCE = 1e-6  # the chance that all of an arm share a covariate's value, below which the arm decides it
