"""Uncertainty: identification, the sandwich, tests, the bootstrap and sensitivity. Knows nothing of any one method."""
