"""The clauses that describe the data and not a regression: the survey design, visits and incomplete covariates."""

from collections.abc import Collection, Mapping
from typing import Any

from modelspec.grammar.mistakes import Mistake
from modelspec.grammar.tree import Call, Name, Node, Number
from modelspec.spec.algebra import Algebra
from modelspec.spec.arguments import arguments_of, choice, flag, level, numbers, whole_number
from modelspec.spec.limits import MAX_IMPUTATIONS, MAX_TERMS
from modelspec.spec.records import Dropout, Incomplete, ReplicateSpec, Visits
from modelspec.spec.terms import Terms

LONELY = ("fail", "certainty", "adjust", "average")
REPLICATE_TYPES = ("jk1", "jkn", "brr", "fay", "bootstrap", "sdr")
STRATEGIES = ("at_random", "jump_to_reference", "copy_reference", "copy_increments")


def read_sampling(calls: Mapping[str, Call], algebra: Algebra) -> dict[str, Any]:
    """The Spec's fields for the clauses that name one column of the survey design, and for subset()."""
    fields: dict[str, Any] = {}
    for name in ("weights", "counts", "cluster", "strata", "fpc"):
        if name in calls:
            given = arguments_of(calls[name], f"{name}(column)", ("lonely",) if name == "strata" else ())
            fields[name] = algebra.column(given.values[0])
            if "lonely" in given.options:
                fields["lonely"] = choice(given.options["lonely"], LONELY, "rule", "rules for a lonely cluster")
    if "subset" in calls:
        node = arguments_of(calls["subset"], "subset(I(age >= 65))").values[0]
        if not isinstance(node, Name | Call):
            node = Call("I", (node,), start=node.start, end=node.end)
        if isinstance(node, Call) and node.function != "I":
            raise Mistake(node, "A subset is a condition.", "Write it as subset(I(age >= 65)), or name a 0/1 column.")
        fields["subset"] = algebra.factor(node)
    return fields


def read_replicates(call: Call, algebra: Algebra, reserved: Collection[str]) -> ReplicateSpec:
    """The columns of replicate weights, and how their estimates give a variance."""
    usage = 'replicates(cols("rw*"), type=jk1)'
    given = arguments_of(call, usage, ("type", "scale", "rscales", "rho", "mse"))
    options = given.options
    columns = _plain_columns(given.values[0], algebra, reserved, usage)
    if "type" not in options:
        advice = f"The survey's documentation names it: {', '.join(REPLICATE_TYPES)}. Write it as {usage}."
        raise Mistake(call, "The variance depends on the type of the replicates.", advice)
    kind = choice(options["type"], REPLICATE_TYPES, "type", "types")
    if (kind == "fay") != ("rho" in options):
        advice = "Write type=fay, rho=0.5, with the survey's own coefficient."
        raise Mistake(options.get("rho", call), "Fay's method, and no other, takes rho=.", advice)
    if kind == "jkn" and "rscales" not in options:
        advice = "Give (n - 1) / n for the n clusters in each one's stratum, as rscales=0.5 or rscales=c(0.5, 0.75)."
        raise Mistake(call, "A stratified jackknife needs a factor for each replicate.", advice)
    rho = _number(options["rho"], "rho is a number from 0 to below 1.", below=1) if "rho" in options else None
    scale = _number(options["scale"], "A scale is a number above 0.", zero=False) if "scale" in options else None
    factors: tuple[float, ...] = ()
    if node := options.get("rscales"):
        factors = numbers(node, "rscales=0.5 or rscales=c(0.5, 0.75)")
        if min(factors) < 0 or not any(factors):
            raise Mistake(node, "These factors are 0 or more, and not all 0.", "Give the survey's own.")
    count = len(columns.terms)
    if columns.pattern is None and count < 2:
        raise Mistake(given.values[0], "A variance needs at least two replicates.", f"Write it as {usage}.")
    if columns.pattern is None and len(factors) not in (0, 1, count):
        advice = "Give one number for all, or one for each."
        raise Mistake(options["rscales"], f"There are {count} replicates and {len(factors)} rscales.", advice)
    return ReplicateSpec(columns, kind, scale, factors, rho, flag(options["mse"]) if "mse" in options else None)


def read_visits(call: Call, algebra: Algebra) -> Visits:
    """The earlier measurements, in wide or in long form."""
    usage = "visits(y1, y2), or visits(time=visit, id=subject) for one row a visit"
    given = arguments_of(call, usage, ("time", "id", "at"), least=0, most=MAX_TERMS)
    options = given.options
    if (given.values and options) or not (given.values or options.keys() >= {"time", "id"}):
        raise Mistake(call, "visits() takes the earlier columns, or else both time= and id=.", f"Write it as {usage}.")
    nodes = given.values or (options["time"], options["id"])
    names = tuple(map(algebra.column, nodes))
    for at, name in enumerate(names):
        if names.index(name) < at:
            raise Mistake(nodes[at], f"`{name}` is given twice.", "Name each column once.")
    if given.values:
        return Visits(names)
    return Visits((), names[0], names[1], level(options["at"]) if "at" in options else None)


def read_dropout(call: Call, algebra: Algebra) -> Dropout:
    """What happens after a subject leaves."""
    usage = 'dropout(jump_to_reference, arm=group, reference="placebo")'
    given = arguments_of(call, usage, ("arm", "reference"), least=0 if call.arguments else 1)
    options = given.options
    strategy = choice(given.values[0], STRATEGIES, "strategy", "strategies") if given.values else STRATEGIES[0]
    if (strategy != "at_random" or "reference" in options) and options.keys() != {"arm", "reference"}:
        raise Mistake(call, "A reference needs both arm= and reference=.", f"Write it as {usage}.")
    arm = algebra.column(options["arm"]) if "arm" in options else None
    return Dropout(strategy, arm, level(options["reference"]) if "reference" in options else None)


def read_incomplete(call: Call, algebra: Algebra, reserved: Collection[str]) -> Incomplete:
    """What to do with rows that lack a covariate."""
    usage = "incomplete(impute, using=a + b, m=20, seed=1) or incomplete(drop)"
    given = arguments_of(call, usage, ("using", "m", "seed"))
    options = given.options
    if choice(given.values[0], ("impute", "drop"), "treatment", "treatments") == "drop":
        for name, node in options.items():
            raise Mistake(node, f"incomplete(drop) takes no {name}=.", "Remove it, or write incomplete(impute).")
        return Incomplete("drop")
    using = (
        _plain_columns(options["using"], algebra, reserved, "using=a + C(b)", True) if "using" in options else Terms()
    )
    m = whole_number(options.get("m", Number(float(Incomplete.m))), "a number of imputations", 2, MAX_IMPUTATIONS)
    seed = whole_number(options.get("seed", Number(float(Incomplete.seed))), "a seed", 0, 2**32 - 1)
    return Incomplete("impute", using, m, seed)


def _plain_columns(
    node: Node, algebra: Algebra, reserved: Collection[str], usage: str, categories: bool = False
) -> Terms:
    terms = algebra.terms(node, leaving=reserved)
    plain = all(len(term.factors) == 1 for term in terms.terms)
    plain &= all(factor.column is not None or (categories and factor.categorized) for factor in terms.factors)
    if not plain or terms.offsets or not terms.intercept:
        raise Mistake(node, "Only plain columns can stand here.", f"Write it as {usage}.")
    return terms


def _number(node: Node, problem: str, below: float = float("inf"), zero: bool = True) -> float:
    if not isinstance(node, Number) or node.value >= below or not (zero or node.value):
        raise Mistake(node, problem, "Write it as a decimal, such as 0.5.")
    return node.value
