import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spec.small_vocabulary import CUSTOM, VOCABULARY

from modelspec.errors import FormulaError
from modelspec.grammar.parser import parse_text
from modelspec.grammar.printer import show
from modelspec.grammar.tree import Call, Chain, Dot, Name, Number, Signed, Text
from modelspec.spec import Terms, expand, parse, parse_hypothesis

quick = settings(max_examples=150, derandomize=True, database=None, deadline=None)


def labels(formula, columns=None):
    spec = parse(formula, VOCABULARY)
    spec = expand(spec, VOCABULARY, columns) if columns else spec
    return [term.label for term in spec.outcome.terms.terms]


@pytest.mark.parametrize(
    "name", ["shadow", "C", "log", "cols", "a.b", ".x", "_1", "âge", "a\u0302ge", "आयु", "อายุ", "年齢", "می\u200cرود"]
)
def test_bare_names(name):
    assert labels(f"y ~ {name} + log({name})") == [name, f"log({name})"]


def test_backticks_hold_anything():
    assert labels("y ~ `2nd dose` + `a | b # c` + `x``y` + `.`") == ["2nd dose", "a | b # c", "x`y", "."]


def test_labels_are_normalized():
    written = "y ~ I( (a+b)*2.0 ) + I(a / b ^2) + C( g,ref = 'x' ) + log(`a`+1e0) + log(a + 1)"
    assert labels(written) == ["I((a + b) * 2)", "I(a/b^2)", 'C(g, ref="x")', "log(a + 1)"]


def test_comments_newlines_and_clause_order_do_not_matter():
    spread = "y ~ u +  # covariate\n z\r\n | nuisance(u ~ z)\n | shadow(z)  # why\n"
    assert parse(spread, VOCABULARY) == parse("y~u+z|shadow(z)|nuisance(u~z)", VOCABULARY)


def test_a_long_sum_is_flat():
    assert len(labels("y ~ " + " + ".join(f"x{k}" for k in range(1_000)))) == 1_000


def test_dot_and_cols_leave_out_the_columns_with_other_jobs():
    columns = ["y", "u1", "u2", "z", "w", "id", "t"]
    assert labels("y ~ . - id + offset(t) | weights(w) | shadow(z)", columns) == ["u1", "u2", "z"]
    assert labels('y ~ cols("u*")^2 + cols("u?"):z', columns) == ["u1", "u2", "u1:u2", "u1:z", "u2:z"]
    spec = parse('y ~ u1 | shadow(z) | propensity(y + .) | cluster(id) | penalty(scad, keep=cols("u*"))', VOCABULARY)
    spec = expand(spec, VOCABULARY, columns)
    assert (str(spec.propensity), spec.penalty.keep) == ("y + u1 + u2 + w + t", ("u1", "u2"))


def test_dot_in_a_submodel_means_the_regressions_columns():
    columns = ["y", "u", "z", "p", "other"]
    spec = expand(parse("y ~ u + z | shadow(z) | nuisance(z ~ .)", VOCABULARY), VOCABULARY, columns)
    assert str(spec.nuisance.links[0].terms) == "u"
    spec = expand(parse("y ~ . - other | auxiliary(p ~ .)", VOCABULARY), VOCABULARY, columns)
    assert (str(spec.outcome.terms), str(spec.auxiliary.terms)) == ("u + z", "y + u + z")


def test_rules_are_checked_again_after_expansion():
    spec = parse("y ~ . | shadow(z) | nuisance(u ~ z)", VOCABULARY)
    with pytest.raises(FormulaError, match="No nuisance model covers v"):
        expand(spec, VOCABULARY, ["y", "u", "v", "z"])


def test_models_of_shadows_come_after_those_they_hold():
    spec = parse("y ~ u + a + b | shadow(a, b) | nuisance(a ~ b + u) | nuisance(b ~ u)", VOCABULARY)
    assert (spec.nuisance.kind, [link.response.label for link in spec.nuisance.links]) == ("shadow", ["b", "a"])


def test_an_interaction_has_one_label_in_every_clause():
    spec = parse("y ~ a:b | propensity(b:a) | penalty(scad, keep=b:a)", VOCABULARY)
    assert spec.propensity.terms[0].label == spec.penalty.keep[0] == "a:b"


def test_custom_moments_take_several_outcomes_and_free_names():
    spec = parse("y1 + log(y2) ~ x | penalty(lasso, keep=loading)", CUSTOM)
    assert [response.label for response in spec.responses] == ["y1", "log(y2)"]
    assert (spec.penalty.keep, spec.columns) == (("loading",), {"y1", "y2", "x"})
    assert expand(spec, CUSTOM, ["y1", "y2", "x"]) == spec


def test_without_and_union():
    terms = parse("y ~ 0 + u*z + offset(log(z))", VOCABULARY).outcome.terms
    assert str(terms.without(["z"])) == "0 + u"
    assert str(terms.union(Terms.of(["v", "u"]))) == "u + z + v + u:z + offset(log(z))"


@pytest.mark.parametrize(
    ("text", "rows", "values"),
    [
        ("a", [{"a": 1}], [0]),
        ("a = 0.6, ab - a == 0", [{"a": 1}, {"ab": 1, "a": -1}], [0.6, 0]),
        ("2*a = ab/4 + 1e0", [{"a": 2, "ab": -0.25}], [1]),
        ("-(a - 3)*2 = a:ab", [{"a": -2, "a:ab": -1}], [-6]),
        ("g[T.b-c] - `g[T.b]` = log(x+1)", [{"g[T.b-c]": 1, "g[T.b]": -1, "log(x + 1)": -1}], [0]),
        ("I(x^2) + body mass = 2020", [{"I(x^2)": 1, "body mass": 1}], [2020]),
        ("`2020` = 1e5*e5", [{"2020": 1, "e5": -1e5}], [0]),
    ],
)
def test_hypotheses(text, rows, values):
    names = ["a", "ab", "a:ab", "g[T.b]", "g[T.b-c]", "log(x + 1)", "I(x^2)", "body mass", "2020", "e5"]
    hypothesis = parse_hypothesis(text, names)
    assert [{n: v for n, v in zip(names, row, strict=True) if v} for row in hypothesis.rows] == rows
    assert list(hypothesis.values) == values


def chains(operands):
    def chain(operators, most):
        return st.lists(st.tuples(st.sampled_from(operators), operands), min_size=2, max_size=most).map(
            lambda steps: Chain(tuple(node for _, node in steps), tuple(operator for operator, _ in steps[1:]))
        )

    return chain("+-", 3) | chain("*/", 3) | chain(":", 3) | chain("^", 2) | chain(["==", "<", ">="], 2)


trees = st.recursive(
    st.builds(Name, st.text(max_size=4))
    | st.builds(Text, st.text("a\"'`#\n", max_size=4))
    | st.builds(Number, st.floats(min_value=0, allow_infinity=False))
    | st.just(Dot()),
    lambda inner: (
        chains(inner)
        | st.builds(Signed, st.sampled_from("+-"), inner)
        | st.builds(Call, st.just("f"), st.lists(inner, max_size=2).map(tuple))
    ),
    max_leaves=10,
)


@quick
@given(trees)
def test_a_printed_tree_parses_back(tree):
    assert parse_text(show(tree), "formula") == (tree,)


sums = st.recursive(
    st.sampled_from(
        ["a", "b", "`c d`", "log(a + 1)", "C(g, ref='it''s')", "poly(b, 2)", "I(-a^2 > b)", ".", 'cols("a*")']
    ),
    lambda inner: (
        st.builds("({} {} (1 + {}))".format, inner, st.sampled_from("+*:/"), inner) | inner.map("({} + b)^2".format)
    ),
    max_leaves=5,
)
clauses = st.sampled_from(
    [
        "",
        "| shadow(z) | method(conditional, pairs=all) | nuisance(auto)",
        "| shadow(z) | nuisance(z ~ 1, family=binomial, link=probit, event='a b')",
        "| shadow(z) | propensity(y * ({0}), link=cloglog) | calibrate({0} - 1) | instruments({0}) | method(gmm)",
        "| auxiliary(p ~ y + {0}, family=gaussian)",
        "| propensity({0}) | penalty(scad, tune=cv, outcome=1e-7, propensity=2, keep=z, refit=FALSE)",
    ]
)
extras = st.sets(
    st.sampled_from(["| family(event=-1.5)", "| weights(`w 1`)", "| counts(n)", "| cluster(i)", "| strata(s)"])
)


@quick
@given(sums, sums, st.sampled_from(["", "- 1", "+ offset(log(t))"]), clauses, extras)
def test_a_printed_formula_parses_back(terms, more, ending, clause, extra):
    spec = parse(f"y ~ z + {terms} {ending} {clause.format(more)} {' '.join(sorted(extra))}", VOCABULARY)
    assert parse(str(spec), VOCABULARY) == spec == pickle.loads(pickle.dumps(spec))
    assert str(parse(str(spec), VOCABULARY)) == str(spec)


@pytest.mark.parametrize(
    "clauses",
    [
        "trials(n) | shadow(z) | method(ipw)",
        "family(ordinal, link=probit) | propensity(u) | method(aipw)",
        "propensity(u + v) | method(heckman, steps=2)",
        'visits(y1, `y 2`) | dropout(copy_reference, arm=u, reference="no drug")',
        'visits(time=t, id=i, at="7") | dropout(at_random) | incomplete(drop) | method(ipw)',
        'incomplete(impute, using=a + cols("b*"), m=5, seed=3)',
        'subset(I(g == "a")) | weights(w) | cluster(i) | strata(s, lonely=adjust) | fpc(N)',
        'weights(w) | replicates(cols("w*"), type=fay, rho=0.3, mse=true)',
        "weights(w) | replicates(a + b, type=jkn, scale=2, rscales=c(0.5, 0.75))",
    ],
)
def test_a_clause_prints_as_it_was_written(clauses):
    assert str(parse(f"y ~ u | {clauses}", VOCABULARY)) == f"y ~ u | {clauses}"


def test_dot_leaves_out_visits_trials_and_replicate_weights():
    columns = ["y", "y1", "u", "w", "w1", "w2"]
    assert labels('y ~ . | visits(y1) | weights(w) | replicates(cols("w*"), type=jk1)', columns) == ["u"]
    assert labels("y ~ . | trials(n)", ["y", "n", "u"]) == ["u"]


@quick
@given(st.text('yxI01.~|+-*:^(),=`"# ', max_size=20))
def test_any_text_gives_a_spec_or_a_formula_error(text):
    try:
        spec = parse(f"y ~ {text}", VOCABULARY)
    except FormulaError as error:
        outcome = "^" in str(error).splitlines()[-2]
    else:
        outcome = parse(str(spec), VOCABULARY) == spec
    assert outcome


@pytest.mark.parametrize("opening", ["I(", "(", "-", "x^", "(x + "])
def test_deep_nesting_is_refused_before_the_rest_is_read(opening):
    text = opening * 10_000 + "$"
    with pytest.raises(FormulaError, match="nests more than 40 deep"):
        parse(f"y ~ {text}", VOCABULARY)
    with pytest.raises(FormulaError, match="nests more than 40 deep"):
        parse_hypothesis(text, ["x"])


def test_nesting_up_to_the_limit_is_read():
    assert parse_text("f(a, b, (" * 40 + "x" + "))" * 40, "equations")[0].depth == 40
