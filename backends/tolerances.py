"""Numerical tolerances. Parameters and moments are standardized, so each is on a scale of 1."""

SAME_POINT = 1e-3  # two solutions are one if no parameter differs by more
ZERO_SIZE = 1e-10  # a penalty's exact zero is smaller than this after a change of coordinates
ROOT = 1e-9  # ½ ‖R Ḡ‖² of the standardized moments, below which θ counts as a root
DEPENDENT_MOMENT = 1e-11  # an eigenvalue of the moments' covariance, as a share of the largest
VANISHING_MOMENT = 1e-9  # a moment's variance
KINK_RADIUS = 1e-3  # the most by which a penalty's kink at zero is smoothed for Newton's method
SINGULAR_JACOBIAN = 1e-14  # a singular value, as a share of the largest

# Solvers

FLAT = 1e-10  # curvature below this share of the largest counts as none
NEWTON_STEP = 1e-6  # the last step is taken unchecked, which leaves an error near its square
STEEP = 1e3  # the most curvature that sets the scale of what is flat
MULTIPLIER_RIDGE = 1e-8  # on λ, which gives the right answer when some moments are redundant or vanish
OUTSIDE_HULL = -5.0  # Below this the tilted weights rest on under 1% of the rows, and λ is on its way to infinity.
NUISANCE_STEP = 1e-4  # the last Newton step of the automatic nuisance model
QUADRATURE = 2e-3  # standard errors between two levels; the finer one, which is kept, is far closer

# Rank and identification

COLLINEAR = 1e-7  # of a column's spread, the least that the columns before it must leave unexplained; as in R
SQUARED = 1e-6  # an eigenvalue of cross-products, as a share of the largest, that keeps ten digits in them
MAX_CONDITION = 1e13  # past this cancellation, under three digits of what they leave are right
PRODUCT_MARGIN = 100  # on the condition number that a product of two columns can have
MOVED = 1e-5  # of a coefficient's own direction, the share that lies in the flat space
NEARLY_FLAT = 1e-4  # curvature, as a share of the largest, that may be a curved ridge
SMALLEST_VARIANCE = 1e-7  # of a moment, whose parts are of size 1
LOW_RANK = 1e-9  # the error of a low-rank approximation, as a share of the spread of the entries
EXPLAINED = 1e-10  # the share of a column's variance below which other columns explain all of it
REPLICATE_RANK = 1e-10  # of squared singular values, as the 1e-5 of R's survey is of lengths
HIDDEN_POWER = 1e-4  # a k-th power is 2^-k of the parts that cancel it, and rounding hides it long before k = 13
LEVERAGE_ONE = 1e-7  # a leverage nearer to 1 than this is 1 but for rounding

# Searches and sums

GAUSS_NEWTON_STEPS = 8  # towards a root, before the moments' own curvature is counted
HECKMAN_STEP = 1e-4  # it is taken unchecked, which leaves an error near its square
FLAT_TRAVEL = 0.1  # the most that θ moves along flat directions on its way to a finite maximum
START_STEP = 1e-3  # the last step of a search whose result the whole stack's solver finishes
FIRST_STAGE_STEP = 1e-2  # the last Newton step of a first stage
MOMENT_FLOOR = 1e-4  # added to each moment's, so that one that vanishes under separation stays flat
LOST_CATEGORY = 1e-3  # the share of its weight that an ordinal category keeps when a resample loses it
SHARE_ROUNDING = 1e-12  # in a sum of shares
NO_ROOM = 1e-6  # of the statistic: a solution that the test rejects keeps only its own point
DIFFERENCE_STEP = 1e-5  # of a central difference, whose error is near its square
COLLINEAR_PREDICTORS = 1e-13  # an eigenvalue of the columns' correlations, over the largest
LEAST_RESIDUAL_VARIANCE = 1e-6  # of a standardized auxiliary column's residuals
IMPUTATION_DECREMENT = 0.01  # a Newton decrement: the fit is within a tenth of a standard error
INTERVAL_ROUNDING = 1e-6  # by which the width of an interval may differ from what its standard error implies
