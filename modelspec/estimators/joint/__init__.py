"""Likelihoods of the outcome together with the response indicator or a proxy."""
