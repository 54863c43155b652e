"""Variable selection by a penalty, on any estimator."""
