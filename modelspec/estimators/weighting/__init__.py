"""Weighting by a model of responding that is fitted by likelihood: `ipw` and `aipw`."""
