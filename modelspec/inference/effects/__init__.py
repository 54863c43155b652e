"""Functions of a fit: predictions, means, effects and quantiles, and their sensitivity to the assumption."""
