"""Functions of the coefficients: predictions, means and effects, and their sensitivity to the assumption."""
