"""Turns pytensor graphs into fast callables, maximizes them, and runs work in parallel."""
