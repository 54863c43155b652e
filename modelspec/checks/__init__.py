"""Tests of the assumptions behind a fit, each with a verdict in plain words."""
