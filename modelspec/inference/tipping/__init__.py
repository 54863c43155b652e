"""Tipping-point analysis: a coefficient as the missing outcomes of each group are shifted."""
