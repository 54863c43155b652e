"""The pseudo-likelihood and the conditional likelihood."""
