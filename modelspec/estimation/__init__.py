"""The protocol that every estimator follows, and the standardized parameters that it works in."""
