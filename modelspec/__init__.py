"""Regressions whose outcome is missing for some rows."""
