"""Plots of fits, bootstraps and comparisons."""
