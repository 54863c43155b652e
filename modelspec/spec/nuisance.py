"""The rules for nuisance regressions: what they must cover, and that they have no cycle."""

from graphlib import CycleError, TopologicalSorter

from modelspec.grammar.mistakes import Mistake, listing
from modelspec.grammar.printer import show_name
from modelspec.grammar.tree import Call
from modelspec.spec.records import Nuisance, Regression
from modelspec.spec.rules import mention
from modelspec.spec.vocabulary import MULTINOMIAL

SHADOW_FAMILIES = ("binomial", "gaussian", MULTINOMIAL)


def arrange_links(links: list[tuple[Regression, Call]], outcome: Regression, shadows: tuple[str, ...]) -> Nuisance:
    """Check the links, each given with its clause, and tell a chain from a model of the shadows."""
    models: dict[str, Regression] = {}
    calls: dict[str, Call] = {}
    of_shadows = links[0][0].response.label in shadows
    for link, call in links:
        name = link.response.label
        if name in models:
            raise Mistake(call, f"`{name}` has two nuisance models.", "Keep one of them.")
        if (name in shadows) != of_shadows:
            advice = "Model either the other covariates given the shadow, or the shadow given them."
            raise Mistake(call, "The nuisance models run in both directions.", advice)
        if of_shadows and link.family not in (None, *SHADOW_FAMILIES):
            advice = f"Use one of {listing(SHADOW_FAMILIES)}, or nuisance(auto)."
            raise Mistake(call, f"A model of the shadow cannot be {link.family}.", advice)
        _check_covariates(link, call, outcome, shadows)
        models[name], calls[name] = link, call
    order = _order(models, calls)
    needed = frozenset(shadows) if of_shadows else outcome.terms.columns.difference(shadows)
    uncovered = sorted(needed.difference(models))
    if uncovered and (of_shadows or outcome.terms.pattern is None):
        given = sorted(outcome.terms.columns.difference(shadows)) if of_shadows else shadows
        clause = f"nuisance({show_name(uncovered[0])} ~ {' + '.join(map(show_name, given[:5])) or 1})"
        raise Mistake(links[-1][1], f"No nuisance model covers {listing(uncovered)}.", f"Add one such as {clause}.")
    if of_shadows:
        return Nuisance("shadow", tuple(models[name] for name in order))
    return Nuisance("chain", tuple(models.values()))


def _check_covariates(link: Regression, call: Call, outcome: Regression, shadows: tuple[str, ...]) -> None:
    for name in sorted(link.columns):
        if name in outcome.response.columns:
            advice = "A nuisance model relates the covariates to the shadow; remove the outcome from it."
            raise Mistake(mention(call, name), f"`{name}` is the outcome.", advice)
        if outcome.terms.pattern is None and name not in outcome.terms.columns and name not in shadows:
            advice = "Add it to the regression, or remove it here."
            raise Mistake(mention(call, name), f"`{name}` is not a covariate of the regression.", advice)


def _order(models: dict[str, Regression], calls: dict[str, Call]) -> list[str]:
    """The responses, each after those that its model holds, and otherwise as written."""
    parents = {name: sorted(model.terms.columns.intersection(models)) for name, model in models.items()}
    depth: dict[str, int] = {}
    try:
        for name in TopologicalSorter(parents).static_order():
            depth[name] = 1 + max((depth[parent] for parent in parents[name]), default=0)
    except CycleError as error:
        cycle = error.args[1]
        problem = f"The nuisance models of {listing(sorted(set(cycle)))} depend on each other."
        advice = "Put them in an order, and let each hold only those before it."
        raise Mistake(calls[cycle[0]], problem, advice) from None
    return sorted(models, key=depth.__getitem__)
