"""Tests of hypotheses, and the confidence sets that invert them."""
