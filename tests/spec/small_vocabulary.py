"""A fixed vocabulary, so that stored messages do not change when a family or penalty is added."""

from dataclasses import replace

from modelspec.design import bind
from modelspec.spec import FamilyRule, Vocabulary, parse

VOCABULARY = Vocabulary(
    {
        "binomial": FamilyRule(("logit", "probit", "cloglog", "log"), "binary"),
        "gaussian": FamilyRule(("identity",), "real"),
        "poisson": FamilyRule(("log",), "count"),
        "gamma": FamilyRule(("log",), "positive"),
        "ordinal": FamilyRule(("logit", "probit"), "ordinal"),
    },
    ("lasso", "scad"),
)
CUSTOM = replace(VOCABULARY, custom_moments=True)


def bound(formula, data, vocabulary=VOCABULARY):
    return bind(parse(formula, vocabulary), data, vocabulary)


def encoded(design):
    """The regression's labels, and its matrix for the kept rows of the input in their order."""
    encoder = design.encoder(design.spec.outcome.terms)
    return encoder.labels, encoder.matrix(design.table)[design.source_rows[design.source_rows >= 0]]
