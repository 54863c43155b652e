"""Which clauses each method uses, and which columns each clause may hold."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from modelspec.grammar.mistakes import Mistake, listing, suggest
from modelspec.grammar.printer import show_name
from modelspec.grammar.tree import Name, Node
from modelspec.spec.records import Spec
from modelspec.spec.vocabulary import MethodRule, Vocabulary

_EXAMPLES = {"shadow": "z", "auxiliary": "proxy ~ y + u", "visits": "y1, y2"}
_APART = (  # pairs of clauses that have no meaning together, the reason, and the way out
    *(
        (clause, "replicates", "Replicate weights already hold the whole design.", f"Remove {clause}().")
        for clause in ("cluster", "strata", "fpc")
    ),
    ("visits", "shadow", "Dropout is modelled from the earlier visits, and not from a shadow.", "Keep one of them."),
    ("visits", "trials", "The trials of the earlier visits are not known.", "Model the proportion as gaussian."),
    ("visits", "penalty", "Terms are not selected over visits.", "Name the terms, and remove penalty()."),
)

Places = Mapping[str, Node]  # where each clause, the "response" and the "regression" were written


def implied_method(spec: Spec, vocabulary: Vocabulary) -> str | None:
    """The method that the formula names or implies; None for a shadow alone, where the data decide."""
    if spec.method:
        return spec.method
    if spec.nuisance:
        return "pseudo"
    if spec.visits and not vocabulary.custom_moments:
        return "ipw" if spec.propensity else "visits"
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
    _check_combinations(spec, vocabulary, places)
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
    _check_outcome(spec, method, vocabulary, places)
    _check_particulars(spec, method, places)


def _check_combinations(spec: Spec, vocabulary: Vocabulary, places: Places) -> None:
    for one, other, reason, advice in _APART:
        if one in places and other in places:
            raise Mistake(places[other], f"{one}() and {other}() do not go together. {reason}", advice)
    if spec.penalty and spec.penalty.refit is False and spec.imputes:
        problem = "Shrunken coefficients have no variance to pool over imputations."
        raise Mistake(places["penalty"], problem, "Remove refit=false.")
    if refusal := refusal_of_link(spec, vocabulary):
        raise Mistake(places[refusal[0]], *refusal[1:])
    if spec.replicates and spec.weights is None:
        advice = "Add the weights of the whole sample, as in weights(w)."
        raise Mistake(places["replicates"], "replicates() needs weights().", advice)
    if spec.dropout and not spec.visits:
        raise Mistake(places["dropout"], "dropout() needs visits().", "Name the earlier measurements: visits(y1, y2).")
    _check_family(spec, vocabulary, places)


def _check_family(spec: Spec, vocabulary: Vocabulary, places: Places) -> None:
    family, event = spec.outcome.family, spec.outcome.event
    if spec.outcome.trials is not None and (family not in (None, "binomial") or event is not None):
        advice = "Write family(binomial) with no event, or remove trials()."
        raise Mistake(places["family"], "With trials(), the outcome is a binomial count of successes.", advice)
    if spec.dropout and spec.dropout.strategy != "at_random" and family and vocabulary.support(family) != "real":
        problem = f"{spec.dropout.strategy} needs a gaussian outcome, and this one is {family}."
        raise Mistake(places["dropout"], problem, "Use dropout(at_random), and vary it with fit.tipping().")
    if family and vocabulary.support(family) == "ordinal":
        for clause in ("visits", "instruments"):
            if clause in places:
                advice = "Model its score as gaussian, or one cut of it as binomial."
                raise Mistake(places["family"], f"{clause}() cannot be used with an ordinal outcome.", advice)
        if not spec.outcome.terms.intercept:
            advice = "Its cut points take the intercept's place, so remove the 0 or -1."
            raise Mistake(places["regression"], "An ordinal regression has no intercept to remove.", advice)


def refusal_of_link(spec: Spec, vocabulary: Vocabulary) -> tuple[str, str, str] | None:
    """The clause, problem and advice where a binomial has the log link, and all chances must be below 1."""
    method = implied_method(spec, vocabulary)
    strict = [("auxiliary" if model is spec.auxiliary else "nuisance", model) for model in spec.submodels]
    strict += [] if vocabulary.rule(method).supports is None else [("family", spec.outcome)]
    clauses = [clause for clause, model in strict if (model.family, model.link) == ("binomial", "log")]
    for clause in [*clauses, *["propensity"] * (spec.propensity_link == "log")]:
        where = f"the {method} method" if clause == "family" else f"{clause}()"
        advice = "Use the logit link" + (", or method(ipw) or method(et)." if clause == "family" else ".")
        return clause, f"Under the log link a chance can pass 1, which {where} cannot allow.", advice
    return None


def _check_particulars(spec: Spec, method: str, places: Places) -> None:
    if spec.dropout and spec.dropout.strategy != "at_random" and method != "visits":
        problem = f"The {method} method assumes dropout at random, and cannot use {spec.dropout.strategy}."
        raise Mistake(places["dropout"], problem, "Remove method() and propensity(), or dropout().")
    if method in ("ipw", "aipw") and spec.penalty and spec.penalty.propensity is not None:
        advice = "Remove propensity=, or use method(et)."
        raise Mistake(places["penalty"], f"Under {method}, a penalty acts on the regression alone.", advice)
    if method == "heckman" and spec.propensity_link not in (None, "probit"):
        raise Mistake(places["propensity"], "Heckman's selection equation is a probit.", "Remove link=.")
    if method == "heckman" and spec.penalty:
        advice = "Remove penalty(), or use method(selection)."
        raise Mistake(places["penalty"], "The heckman method cannot use penalty().", advice)


def _check_custom_moments(method: str, vocabulary: Vocabulary, places: Places) -> None:
    if "calibrate" not in vocabulary.rule(method).clauses:
        place = places.get("method") or places["nuisance"]
        raise Mistake(place, f"The {method} method cannot use custom moments.", "Use method et, el or gmm.")
    for clause in ("family", "instruments"):
        if clause in places:
            raise Mistake(places[clause], f"Custom moments take the place of {clause}().", "Remove this clause.")


def _check_outcome(spec: Spec, method: str, vocabulary: Vocabulary, places: Places) -> None:
    rule, family = vocabulary.rule(method), spec.outcome.family
    if rule.joint and spec.outcome.response.column is None:
        advice = "Compute the transformed outcome as a column of the data."
        raise Mistake(places["response"], f"The {method} method needs a plain column as its outcome.", advice)
    if family and not rule.fits(vocabulary.support(family)):
        advice = f"These can: {listing(methods_for(family, vocabulary))}."
        raise Mistake(places["family"], f"The {method} method cannot fit the {family} family.", advice)


def methods_for(family: str, vocabulary: Vocabulary) -> list[str]:
    """The methods that fit a family."""
    return [name for name, rule in vocabulary.methods.items() if rule.fits(vocabulary.support(family))]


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
        "replicates": spec.replicates.columns if spec.replicates else (),
        "subset": spec.subset.columns if spec.subset else (),
        "trials": () if spec.outcome.trials is None else (spec.outcome.trials,),
    }
    _check_visits(spec, observed_only, places)
    for clause, columns in observed_only.items():
        if name := _first(outcomes, columns):
            advice = "Only columns that are always observed can stand here."
            raise Mistake(mention(places[clause], name), f"`{name}` is the outcome.", advice)
    if spec.replicates and (name := _first(spec.replicates.columns, replace(spec, replicates=None).columns)):
        problem = f"`{name}` is a replicate weight, and has another job too."
        raise Mistake(mention(places["replicates"], name), problem, "Leave it out of one of them.")
    if spec.weights is not None and spec.weights == spec.counts:
        advice = "Use counts() for repeated rows, or weights() for sampling weights."
        raise Mistake(places["counts"], f"`{spec.counts}` is both the weights and the counts.", advice)
    if "nuisance" in vocabulary.rule(method).clauses and spec.outcome.terms.pattern is None:
        for name in spec.shadows:
            if name not in spec.outcome.terms.columns:
                problem = f"The {method} method needs the shadow `{name}` in the regression."
                raise Mistake(mention(places["shadow"], name), problem, "Add it there, or use method(et).")
    if spec.incomplete and (name := _first(outcomes, spec.incomplete.using.columns)):
        advice = "It always predicts the respondents' covariates, so remove it from using=."
        raise Mistake(mention(places["incomplete"], name), f"`{name}` is the outcome.", advice)
    _check_propensity(spec, vocabulary.rule(method), places)
    _check_auxiliary(spec, places)
    if not vocabulary.custom_moments:
        _check_kept(spec, places)


def _check_visits(spec: Spec, observed_only: Mapping[str, Collection[str]], places: Places) -> None:
    if spec.visits is None:
        return
    if name := _first(spec.outcome_columns, (*spec.visits.columns, *spec.visits.keys)):
        advice = "The outcome is the last visit; list only those before it."
        raise Mistake(mention(places["visits"], name), f"`{name}` is the outcome.", advice)
    for clause, columns in {**observed_only, "propensity": spec.propensity.columns if spec.propensity else ()}.items():
        if name := _first(spec.visit_columns, columns):
            advice = "Earlier visits are used without being named here. Remove it, or take a baseline out of visits()."
            raise Mistake(mention(places[clause], name), f"`{name}` is a visit, which may be missed.", advice)
        if name := _first(spec.visits.keys[:1], columns):
            advice = "Each visit has its own coefficients already. Remove it; at= in visits() names the one to analyse."
            raise Mistake(mention(places[clause], name), f"`{name}` is the time of the visits.", advice)
    arm, terms = spec.dropout.arm if spec.dropout else None, spec.outcome.terms
    if arm is not None and terms.pattern is None and arm not in terms.columns:
        raise Mistake(mention(places["dropout"], arm), f"The arm `{arm}` is not in the regression.", "Add it there.")


def _check_propensity(spec: Spec, rule: MethodRule, places: Places) -> None:
    if spec.propensity is None:
        return
    if name := _first(spec.shadows, spec.propensity.columns):
        advice = "A shadow is assumed not to affect who responds. Remove it from the propensity."
        raise Mistake(mention(places["propensity"], name), f"The propensity holds the shadow `{name}`.", advice)
    name = _first(spec.outcome_columns, spec.propensity.columns)
    if name and spec.method in ("heckman", "aipw"):
        problem = {
            "heckman": "In Heckman's model, responding depends on the outcome through correlated errors.",
            "aipw": "The aipw method assumes that responding does not depend on the outcome.",
        }[spec.method]
        advice = f"Remove `{name}` from the propensity, or use method(ipw) with a shadow()."
        raise Mistake(mention(places["propensity"], name), problem, advice)
    if name and not (spec.shadows or rule.joint):
        problem = f"The propensity holds the outcome `{name}`, and nothing identifies its effect."
        raise Mistake(mention(places["propensity"], name), problem, "Add a shadow(), or use method(selection).")
    if rule.joint and spec.ignorable and not spec.has_patterns:
        # With the regression's own covariates it is the null model of a likelihood ratio test or a sensitivity
        # analysis. Further columns, or Heckman's probit, are written to correct the regression, and cannot.
        further = spec.propensity.columns - spec.outcome.terms.columns
        if further or spec.propensity_link == "probit":
            outcome = show_name(min(spec.outcome_columns))
            problem = f"Without {outcome} in the propensity, this is the complete-case fit and corrects nothing."
            advice = (
                f"For Heckman's model use method(heckman). Or add {outcome} to it if responding depends on the "
                "outcome, or weight by it with method(ipw)."
            )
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
