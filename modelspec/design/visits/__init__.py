"""Repeated measurements of the outcome: one row for each subject, and the visits that each has."""
