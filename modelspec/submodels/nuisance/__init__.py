"""Models of the shadow and the other covariates, for the shadow likelihoods."""
