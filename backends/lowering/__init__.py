"""Lowers scalar pytensor graphs, with their derivatives, to NumPy calls or numba loops."""
