"""Repeated measurements with dropout: conditional mean imputation, sequential regression and sequential weighting."""
