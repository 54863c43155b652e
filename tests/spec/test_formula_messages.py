from pathlib import Path

import pytest
from spec.small_vocabulary import CUSTOM, VOCABULARY
from spec.stored_output import assert_stored

from modelspec.errors import FormulaError
from modelspec.spec import parse, parse_hypothesis

HERE = Path(__file__).parent
LETTERS = " + ".join("abcdefghijklmnopqrstuvwxz")

SYNTAX = """\
~ x
y ~
y ~ x +
y ~ x |
y ~ (a + b
y ~ log(a | shadow(z)
y ~ a + b)
y ~ a, b
y = a + b
y ~ a ~ b
y ~ 2nd_dose
y ~ body mass
y ~ log(x) shadow(z)
y ~ `body mass
y ~ x**2
y ~ a$b
y ~ a \u2212 b
y ~ a\u200b
y ~ I(0 < x < 1)
y ~ I(1e999 * x)
y ~ 年齢 + @
y + x
y ~ x | z
y ~ 2 * x
y ~ x + 2
y ~ x^2
y ~ (a + b)^0.5
y ~ x > 1
y ~ "body mass"
y ~ 0
y ~ lgo(x)
y ~ as.factor(g)
cbind(s, f) ~ x
y ~ np.log(x)
y ~ splines::ns(x, 3)
y ~ relevel(g, ref="b")
y ~ C(g, Treatment("b"))
y ~ Q("body mass")
y ~ ns(x, 3, knots=1)
y ~ ns(x, knots=c(1, a))
y ~ __import__("os")
y ~ log(x, 2)
y ~ log()
y ~ log(2)
y ~ log(.)
y ~ I(a:b)
y ~ I(g + "a")
y ~ log(poly(x, 2))
y ~ poly(x, 99)
y ~ poly(x, 2, raw=1)
y ~ bs(x, df=2)
y ~ C(g, reff=a)
y ~ C(g, ref=a, ref=b)
y ~ C(g, ref=a + b)
y ~ C(g, 1=a)
y ~ cols(u)
y ~ a:offset(t)
y1 + y2 ~ x
poly(y, 2) ~ x
I(y - x) ~ x
y ~ x + log(y)
y ~ z | shadw(z)
y ~ z | pseudo()
y ~ z | shadow(z) | shadow(x)
y ~ z | shadow(log(z))
y ~ z | shadow(y)
y ~ x | weights(1/p)
y ~ x | weights(n) | counts(n)
y ~ x | family(binomal)
y ~ x | family(1)
y ~ x | family(poisson, link=probit)
y ~ x | family(gaussian, event=1)
y ~ x | method(tilting)
y ~ x | method(pseudo)
y ~ x | method(auxiliary)
y ~ z | shadow(z) | method(pseudo, pairs=all)
y ~ z | shadow(z) | method(complete_case)
y ~ x | calibrate(x)
y ~ x | shadow(z) | method(pseudo)
y ~ u + z | nuisance(u ~ z)
y ~ u + z | nuisance(cells)
y ~ u + z | shadow(z) | nuisance(cell)
y ~ u + z | shadow(z) | nuisance(u + z)
y ~ u + z | shadow(z) | nuisance(cells) | nuisance(u ~ z)
y ~ u + z | shadow(z) | nuisance(cells) | propensity(u)
y ~ u + v + z | shadow(z) | nuisance(u ~ z)
y ~ u + v + z | shadow(z) | nuisance(u ~ v + z) | nuisance(v ~ u)
y ~ u + z | shadow(z) | nuisance(u ~ z) | nuisance(u ~ 1)
y ~ u + z | shadow(z) | nuisance(u ~ z) | nuisance(z ~ 1)
y ~ u + z | shadow(z) | nuisance(u ~ u + z)
y ~ u + z | shadow(z) | nuisance(u ~ y + z)
y ~ u + z | shadow(z) | nuisance(u ~ w + z)
y ~ u + z | shadow(z) | nuisance(z ~ u, family=poisson)
y ~ u + z + v | shadow(z, v) | nuisance(z ~ u)
y ~ u | propensity(r ~ u)
y ~ u | propensity(y + u)
y ~ u | propensity(u + offset(t))
y ~ u | shadow(z) | propensity(y + u:z)
y ~ u | propensity(u) | calibrate(y)
log(y) ~ u | method(selection)
y ~ u | family(poisson) | method(selection)
y ~ u | auxiliary(p ~ u)
y ~ u + p | auxiliary(p ~ y)
y ~ u | penalty(ridge)
y ~ u | penalty(scad, tune=gcv)
y ~ u | penalty(scad, outcome=-1)
y ~ u | penalty(scad, propensity=1)
y ~ age | penalty(scad, keep=agee)
y ~ u | method(ipw, steps=2)
y ~ u | shadow(z) | method(aipw)
y ~ u | propensity(y + u) | method(aipw)
y ~ u | calibrate(u) | method(ipw)
y ~ u | penalty(scad, propensity=1) | method(ipw)
y ~ u | method(heckman)
y ~ u | propensity(u + v) | method(heckman, steps=3)
y ~ u | propensity(y + v) | method(heckman)
y ~ u | propensity(u + v, link=logit) | method(heckman)
y ~ u | propensity(u + v) | family(binomial) | method(heckman)
y ~ u | propensity(u + v) | penalty(scad) | method(heckman)
y ~ u + z | shadow(z) | family(ordinal) | method(pseudo)
y ~ u | auxiliary(p ~ y, family=ordinal)
y ~ u | trials(n) | family(poisson)
y ~ u | trials(y)
y ~ u | trials(n) | method(selection)
y ~ u | visits()
y ~ u | visits(time=t)
y ~ u | visits(y1, time=t, id=i)
y ~ u | visits(y1, y1)
y ~ u | visits(y1, y)
y ~ u + y1 | visits(y1)
y ~ u * t | visits(time=t, id=i)
y ~ u | visits(y1) | propensity(y1)
y ~ u | visits(y1) | shadow(z)
y ~ u | visits(y1) | penalty(scad)
y ~ u | visits(y1) | trials(n)
y ~ u | visits(y1) | method(et)
y ~ u | visits(y1) | family(ordinal)
y ~ u | dropout(at_random)
y ~ u | visits(y1) | dropout(jump)
y ~ u | visits(y1) | dropout(copy_reference, arm=u)
y ~ u | visits(y1) | dropout(copy_reference, arm=g, reference=0)
y ~ u | visits(y1) | dropout(copy_reference, arm=u, reference=0) | method(ipw)
y ~ u | visits(y1) | dropout(copy_reference, arm=u, reference=0) | family(binomial)
y ~ u | incomplete(drop, m=5)
y ~ u | incomplete(impute, m=1)
y ~ u | incomplete(impute, using=log(a))
y ~ u | incomplete(impute, using=y)
y ~ u | incomplete(impute) | penalty(scad, refit=false)
y ~ 0 + u | family(ordinal)
y ~ u | propensity(u, link=log)
y ~ u | family(binomial, link=log) | method(selection)
y ~ u | replicates(a + b, type=brr)
y ~ a | weights(w) | replicates(a + b, type=brr)
y ~ u | subset(y > 0)
y ~ u | subset(log(a))
y ~ u | strata(s, lonely=remove)
y ~ u | replicates(a + b)
y ~ u | replicates(a, type=jk1)
y ~ u | replicates(a + b, type=fay)
y ~ u | replicates(a + b, type=fay, rho=1)
y ~ u | replicates(a + b, type=jkn)
y ~ u | replicates(a + b, type=jkn, rscales=c(1, 1, 1))
y ~ u | replicates(a + b, type=brr) | cluster(i)""".splitlines()

LIMITS = {
    "nothing": " # only a comment",
    "several lines": "y ~ u + z  # the regression\n\t| shadow(z)\n\t| methd(pseudo)\n",
    "too long": "y ~ " + "x + " * 25_000 + "x",
    "too deep": "y ~ " + "I(" * 5_000 + "x" + ")" * 5_000,
    "long name": "y ~ " + "x" * 501,
    "long call": "y ~ I(" + "x + " * 300 + "x)",
    "too many terms": f"y ~ ({LETTERS})^26",
    "too high an order": "y ~ " + ":".join("abcdefghijk"),
    "too much work": "y ~ " + " + ".join(["(a + b + c + d + e + f + g + h + i)^9"] * 100),
}
WITH_CUSTOM_MOMENTS = [
    "y ~ z | shadow(z) | method(pseudo)",
    "y ~ x | family(gaussian)",
    "y ~ x | penalty(scad, keep=.)",
]
HYPOTHESES = [
    "",
    "agee = 0",
    "g[T.c] = 0",
    "age * x = 0",
    "age^2 = 1",
    "age > 0",
    "age - age",
    "age / 0",
    "1e308 * 9 * x",
]


def message(function, *arguments):
    with pytest.raises(FormulaError) as caught:
        function(*arguments)
    return str(caught.value)


def test_formula_messages():
    messages = [(text, message(parse, text, VOCABULARY)) for text in SYNTAX]
    messages += [(name, message(parse, text, VOCABULARY)) for name, text in LIMITS.items()]
    messages += [(f"custom moments: {text}", message(parse, text, CUSTOM)) for text in WITH_CUSTOM_MOMENTS]
    messages += [("not text", message(parse, None, VOCABULARY))]
    assert_stored(HERE / "formula_messages.txt", messages)


def test_hypothesis_messages():
    labels = ["Intercept", "age", "x", "g[T.b]"]
    assert_stored(HERE / "hypothesis_messages.txt", [(t, message(parse_hypothesis, t, labels)) for t in HYPOTHESES])
