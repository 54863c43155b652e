"""Which clauses each method uses, and which columns each clause may hold."""

from collections.abc import Collection, Mapping

from modelspec.grammar.mistakes import Mistake, listing, suggest
from modelspec.grammar.printer import show_name
from modelspec.grammar.tree import Name, Node
from modelspec.spec.records import Spec
from modelspec.spec.vocabulary import MethodRule, Vocabulary

_EXAMPLES = {"shadow": "z", "auxiliary": "proxy ~ y + u"}

Places = Mapping[str, Node]  # where each clause, the "response" and the "regression" were written


def implied_method(spec: Spec, vocabulary: Vocabulary) -> str | None:
    """The method that the formula names or implies; None for a shadow alone, where the data decide."""
    if spec.method:
        return spec.method
    if spec.nuisance:
        return "pseudo"
    if spec.propensity or vocabulary.custom_moments:
        return "et"
    if spec.auxiliary:
        return "auxiliary"
    if not spec.shadows:
        return "complete_case"
    weighted = spec.calibrate or spec.instruments or (spec.penalty and spec.penalty.propensity is not None)
    return "et" if weighted else None


def mention(place: Node, column: str) -> Node:
    """The first place inside this one that names the column."""
    return next((node for node in place.walk() if isinstance(node, Name) and node.name == column), place)


def check_method(spec: Spec, vocabulary: Vocabulary, places: Places) -> None:
    """Refuse a clause that the method cannot use, and the lack of one that it needs."""
    if spec.nuisance and spec.propensity:
        advice = "Keep nuisance() for pseudo or conditional, or propensity() for et, el, gmm or selection."
        raise Mistake(places["propensity"], "nuisance() and propensity() belong to different methods.", advice)
    method = implied_method(spec, vocabulary)
    if method is None:
        return
    rule = vocabulary.rule(method)
    if vocabulary.custom_moments:
        _check_custom_moments(method, vocabulary, places)
    for clause, place in places.items():
        users = [name for name, each in vocabulary.methods.items() if clause in each.clauses]
        if users and method not in users:
            advice = f"Remove it, or name a method that uses it: {listing(users)}."
            raise Mistake(place, f"The {method} method cannot use {clause}().", advice)
    if rule.needs and rule.needs not in places:
        place = places.get("method") or places["nuisance"]
        advice = f"Add it, as in {rule.needs}({_EXAMPLES.get(rule.needs, 'a + b')})."
        raise Mistake(place, f"The {method} method needs {rule.needs}().", advice)
    if spec.penalty and spec.penalty.propensity is not None and "propensity" not in rule.clauses:
        raise Mistake(places["penalty"], f"The {method} method has no propensity to penalize.", "Remove propensity=.")
    if rule.joint:
        _check_joint(spec, method, vocabulary, places)


def _check_custom_moments(method: str, vocabulary: Vocabulary, places: Places) -> None:
    if "calibrate" not in vocabulary.rule(method).clauses:
        place = places.get("method") or places["nuisance"]
        raise Mistake(place, f"The {method} method cannot use custom moments.", "Use method et, el or gmm.")
    for clause in ("family", "instruments"):
        if clause in places:
            raise Mistake(places[clause], f"Custom moments take the place of {clause}().", "Remove this clause.")


def _check_joint(spec: Spec, method: str, vocabulary: Vocabulary, places: Places) -> None:
    if spec.outcome.response.column is None:
        advice = "Compute the transformed outcome as a column of the data."
        raise Mistake(places["response"], f"The {method} method needs a plain column as its outcome.", advice)
    family = spec.outcome.family
    if family and vocabulary.support(family) not in ("binary", "real"):
        advice = "It takes a binary or gaussian outcome; pseudo and et take any family."
        raise Mistake(places["family"], f"The {method} method cannot fit the {family} family.", advice)


def check_columns(spec: Spec, vocabulary: Vocabulary, places: Places) -> None:
    """Refuse an outcome, shadow or proxy in a clause where it cannot stand."""
    method, outcomes = implied_method(spec, vocabulary), spec.outcome_columns
    observed_only = {
        "regression": spec.outcome.terms.columns,
        "shadow": spec.shadows,
        "calibrate": spec.calibrate.columns if spec.calibrate else (),
        "instruments": spec.instruments.columns if spec.instruments else (),
        "auxiliary": spec.auxiliary.response.columns if spec.auxiliary else (),
        **{clause: (column,) for clause, column in spec.sampling.items()},
    }
    for clause, columns in observed_only.items():
        if name := _first(outcomes, columns):
            advice = "Only columns that are always observed can stand here."
            raise Mistake(mention(places[clause], name), f"`{name}` is the outcome.", advice)
    if spec.weights is not None and spec.weights == spec.counts:
        advice = "Use counts() for repeated rows, or weights() for sampling weights."
        raise Mistake(places["counts"], f"`{spec.counts}` is both the weights and the counts.", advice)
    if "nuisance" in vocabulary.rule(method).clauses and spec.outcome.terms.pattern is None:
        for name in spec.shadows:
            if name not in spec.outcome.terms.columns:
                problem = f"The {method} method needs the shadow `{name}` in the regression."
                raise Mistake(mention(places["shadow"], name), problem, "Add it there, or use method(et).")
    _check_propensity(spec, vocabulary.rule(method), places)
    _check_auxiliary(spec, places)
    if not vocabulary.custom_moments:
        _check_kept(spec, places)


def _check_propensity(spec: Spec, rule: MethodRule, places: Places) -> None:
    if spec.propensity is None:
        return
    if name := _first(spec.shadows, spec.propensity.columns):
        advice = "A shadow is assumed not to affect who responds. Remove it from the propensity."
        raise Mistake(mention(places["propensity"], name), f"The propensity holds the shadow `{name}`.", advice)
    identified = spec.shadows or rule.joint
    if (name := _first(spec.outcome_columns, spec.propensity.columns)) and not identified:
        problem = f"The propensity holds the outcome `{name}`, and nothing identifies its effect."
        raise Mistake(mention(places["propensity"], name), problem, "Add a shadow(), or use method(selection).")
    if rule.joint and spec.ignorable and not spec.has_patterns:
        # With the regression's own covariates it is the null model of a likelihood ratio test or a sensitivity
        # analysis. Further columns, or Heckman's probit, are written to correct the regression, and cannot.
        further = spec.propensity.columns - spec.outcome.terms.columns
        if further or spec.propensity_link == "probit":
            outcome = show_name(min(spec.outcome_columns))
            problem = f"Without {outcome} in the propensity, this is the complete-case fit and corrects nothing."
            advice = f"Add {outcome} to it if responding depends on the outcome, or weight by it with method(et)."
            raise Mistake(places["propensity"], problem, advice)


def _check_auxiliary(spec: Spec, places: Places) -> None:
    if spec.auxiliary is None:
        return
    if name := _first(spec.auxiliary.response.columns, spec.outcome.terms.columns):
        advice = "Remove it from the regression, or use it as a shadow()."
        raise Mistake(mention(places["regression"], name), f"The proxy `{name}` is also a covariate.", advice)
    if spec.auxiliary.terms.pattern is None and not _first(spec.outcome_columns, spec.auxiliary.terms.columns):
        advice = f"Add {show_name(min(spec.outcome_columns))} to its terms."
        raise Mistake(places["auxiliary"], "The auxiliary model does not hold the outcome.", advice)


def _check_kept(spec: Spec, places: Places) -> None:
    if spec.penalty is None or spec.has_patterns:
        return
    known = {term.key: term.label for term in spec.outcome.terms.terms + (spec.propensity or spec.outcome.terms).terms}
    known |= {frozenset((response.text,)): response.label for response in spec.responses}
    for term in spec.penalty.kept.terms:
        if term.key not in known:
            problem = f"`{term.label}` is not a term of the regression or the propensity."
            advice = suggest(term.label, known.values(), "terms")
            raise Mistake(mention(places["penalty"], min(term.columns)), problem, advice)


def _first(these: Collection[str], those: Collection[str]) -> str | None:
    return min(set(these).intersection(those), default=None)
