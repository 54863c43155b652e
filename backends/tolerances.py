"""Numerical tolerances. Parameters and moments are standardized, so each is on a scale of 1."""

SAME_POINT = 1e-3  # two solutions are one if no parameter differs by more
ZERO_SIZE = 1e-10  # a penalty's exact zero is smaller than this after a change of coordinates
ROOT = 1e-9  # half the squared length of the mean of the moments, at a root
DEPENDENT_MOMENT = 1e-11  # an eigenvalue of the moments' covariance, as a share of the largest
VANISHING_MOMENT = 1e-9  # a moment's variance
KINK_RADIUS = 1e-3  # the most by which a penalty's kink at zero is smoothed for Newton's method
SINGULAR_JACOBIAN = 1e-14  # a singular value, as a share of the largest
