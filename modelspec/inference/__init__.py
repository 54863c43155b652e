"""Uncertainty: identification, the sandwich, tests, the bootstrap and sensitivity. Imports no estimator."""
