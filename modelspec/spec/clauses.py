"""Reading a formula's regression and clauses into a Spec."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from modelspec.errors import FormulaError
from modelspec.grammar.mistakes import Mistake, pointing_into, suggest
from modelspec.grammar.parser import parse_text
from modelspec.grammar.tree import Call, Chain, Name, Node, Number
from modelspec.spec.algebra import Algebra
from modelspec.spec.arguments import arguments_of, choice, flag, level, whole_number
from modelspec.spec.functions import basis_of
from modelspec.spec.limits import MAX_TERMS
from modelspec.spec.nuisance import arrange_links
from modelspec.spec.options import read_dropout, read_incomplete, read_replicates, read_sampling, read_visits
from modelspec.spec.records import Nuisance, PenaltySpec, Regression, Spec
from modelspec.spec.rules import check_columns, check_method
from modelspec.spec.terms import Factor, Terms
from modelspec.spec.vocabulary import MULTINOMIAL, Vocabulary

_CLAUSES = (
    *("family", "shadow", "nuisance", "propensity", "calibrate", "instruments", "auxiliary", "penalty", "method"),
    *("weights", "counts", "cluster", "strata", "fpc", "replicates", "subset"),
    *("trials", "visits", "dropout", "incomplete"),
)


def parse(text: str, vocabulary: Vocabulary) -> Spec:
    """Read a formula, and check all that can be checked without data."""
    if not isinstance(text, str):
        raise FormulaError(f'A formula is text, such as "y ~ u + z | shadow(z)", not a {type(text).__name__}.')
    return _read(text, vocabulary, None)


def expand(spec: Spec, vocabulary: Vocabulary, columns: Sequence[str]) -> Spec:
    """Check the formula's names against the data's columns, and write out each . and cols()."""
    if not spec.has_patterns and spec.columns.union(spec.removed).issubset(columns):
        return replace(spec, removed=frozenset()) if spec.removed else spec
    unchanged = spec.source and parse(spec.source, vocabulary) == spec
    return _read(spec.source if unchanged else str(spec), vocabulary, columns)


def _read(text: str, vocabulary: Vocabulary, columns: Sequence[str] | None) -> Spec:
    with pointing_into(text):
        regression, *clauses = parse_text(text, "formula")
        reader = _Reader(vocabulary, columns, regression, clauses)
        spec = reader.spec()
    # A misspelt name after a minus would silently leave its term in, so the data is asked about those too.
    removed = reader.algebra.named - spec.columns if columns is None else ()
    return replace(spec, source=text, removed=frozenset(removed))


class _Reader:
    def __init__(
        self, vocabulary: Vocabulary, columns: Sequence[str] | None, regression: Node, clauses: list[Node]
    ) -> None:
        self.vocabulary, self.algebra = vocabulary, Algebra(columns)
        self.sides = _sides(regression, "A formula starts with a regression.", "y ~ u + z | shadow(z)")
        self.calls: dict[str, Call] = {}
        self.nuisances: list[Call] = []
        for clause in clauses:
            self._register(clause)

    def _register(self, clause: Node) -> None:
        if not isinstance(clause, Call):
            advice = "Write one clause after each |, as in y ~ u + z | shadow(z) | method(pseudo)."
            raise Mistake(clause, "Expected a clause.", advice)
        name = clause.function
        if name not in _CLAUSES:
            is_method = name in self.vocabulary.methods
            advice = f"Write method({name})." if is_method else suggest(name, _CLAUSES, "clauses", len(_CLAUSES))
            raise Mistake(clause.head, f"There is no clause `{name}`.", advice)
        if name == "nuisance":
            self.nuisances.append(clause)
        elif name in self.calls:
            raise Mistake(clause, f"{name}() is given twice.", "Merge the two, or keep one.")
        self.calls.setdefault(name, clause)

    def spec(self) -> Spec:
        calls, algebra = self.calls, self.algebra
        responses = self._responses()
        outcomes = {name for response in responses for name in response.columns}
        trials = algebra.column(arguments_of(calls["trials"], "trials(n)").values[0]) if "trials" in calls else None
        fields, reserved = self._data_clauses({*outcomes, *self._proxy(), *([] if trials is None else [trials])})
        shadows = self._shadows()
        terms = self._terms(self.sides[1], offsets=True, leaving=reserved)
        outcome = self._with_family(Regression(responses[0], terms, trials=trials))
        if "propensity" in calls:
            given = arguments_of(calls["propensity"], "propensity(a + b, link=logit)", ("link",))
            fields["propensity"] = self._terms(given.values[0], leaving={*reserved, *shadows})
            fields["propensity_link"] = self._link(given.options.get("link"), "binomial")
        for name in ("calibrate", "instruments"):
            if name in calls:
                fields[name] = self._terms(arguments_of(calls[name], f"{name}(a + b)").values[0], leaving=reserved)
        if "auxiliary" in calls:
            fields["auxiliary"] = self._submodel(calls["auxiliary"], "auxiliary(proxy ~ y + u)", outcome.columns)
        if "method" in calls:
            fields |= self._method(calls["method"])
        spec = Spec(outcome, responses[1:], shadows=shadows, nuisance=self._nuisance(outcome, shadows), **fields)
        if "penalty" in calls:
            spec = replace(spec, penalty=self._penalty(calls["penalty"], spec, reserved))
        places: dict[str, Node] = {"response": self.sides[0], "regression": self.sides[1], **calls}
        check_method(spec, self.vocabulary, places)
        check_columns(spec, self.vocabulary, places)
        return spec

    def _data_clauses(self, reserved: set[str]) -> tuple[dict[str, Any], set[str]]:
        """Their fields of the Spec, and the columns that have a job by now, which a . leaves out."""
        calls, algebra = self.calls, self.algebra
        fields = read_sampling(calls, algebra)
        reserved |= {column for clause, column in fields.items() if clause not in ("lonely", "subset")}
        if "visits" in calls:
            visits = fields["visits"] = read_visits(calls["visits"], algebra)
            reserved |= {*visits.columns, *visits.keys}
        if "replicates" in calls:
            replicates = fields["replicates"] = read_replicates(calls["replicates"], algebra, reserved)
            reserved |= set(replicates.columns)
        if "dropout" in calls:
            fields["dropout"] = read_dropout(calls["dropout"], algebra)
        if "incomplete" in calls:
            fields["incomplete"] = read_incomplete(calls["incomplete"], algebra, reserved)
        return fields, reserved

    def _responses(self) -> tuple[Factor, ...]:
        left = self.sides[0]
        nodes = left.operands if isinstance(left, Chain) and set(left.operators) == {"+"} else (left,)
        if len(nodes) > 1 and not self.vocabulary.custom_moments:
            raise Mistake(
                left, "A regression has one outcome.", "Fit each in turn, or pass your own moments from Python."
            )
        responses = []
        for node in nodes:
            if not isinstance(node, Name | Call) or basis_of(node):
                raise Mistake(node, "This cannot be an outcome.", "Use a column or a function of it, such as log(y).")
            responses.append(self.algebra.factor(node))
            if len(responses[-1].columns) > 1:
                advice = "Compute it as a column of the data, or move the known part into offset()."
                raise Mistake(node, "An outcome reads one column.", advice)
        return tuple(dict.fromkeys(responses))

    def _proxy(self) -> list[str]:
        match self.calls.get("auxiliary"):
            case Call(_, (Chain((Name(name), _), ("~",)), *_)):
                return [name]
        return []

    def _shadows(self) -> tuple[str, ...]:
        if "shadow" not in self.calls:
            return ()
        nodes = arguments_of(self.calls["shadow"], "shadow(z) or shadow(z1, z2)", most=MAX_TERMS).values
        for node in nodes:
            if not isinstance(node, Name):
                advice = "List plain columns, as in shadow(z1, z2); functions of them go in the regression."
                raise Mistake(node, "A shadow is a column.", advice)
        return tuple(dict.fromkeys(map(self.algebra.column, nodes)))

    def _terms(self, node: Node, *, offsets: bool = False, **pool: Any) -> Terms:
        terms = self.algebra.terms(node, **pool)
        if terms.offsets and not offsets:
            raise Mistake(node, "Only the outcome's regression takes an offset.", "Use it as a term, or remove it.")
        if not (terms.terms or terms.intercept or terms.pattern or (offsets and self.vocabulary.custom_moments)):
            raise Mistake(node, "No terms are left here.", "Add a term, or write 1 for an intercept alone.")
        return terms

    def _with_family(self, outcome: Regression) -> Regression:
        if "family" not in self.calls:
            return outcome
        call = self.calls["family"]
        least = 0 if call.arguments else 1
        given = arguments_of(call, "family(binomial, link=probit)", ("link", "event"), least=least)
        options = given.options | {"family": given.values[0]} if given.values else given.options
        return self._distribution(outcome, options, list(self.vocabulary.families))

    def _distribution(self, model: Regression, options: dict[str, Node], families: list[str]) -> Regression:
        family = choice(options["family"], families, "family", "families") if "family" in options else None
        event = level(options["event"]) if "event" in options else None
        if event is not None and family and self.vocabulary.support(family) != "binary":
            raise Mistake(options["event"], f"The {family} family has no event.", "Remove event=, or use binomial.")
        return replace(model, family=family, link=self._link(options.get("link"), family), event=event)

    def _link(self, node: Node | None, family: str | None) -> str | None:
        if node is None:
            return None
        if family:
            return choice(node, self.vocabulary.links(family), f"{family} link", f"{family} links")
        every = dict.fromkeys(link for rule in self.vocabulary.families.values() for link in rule.links)
        return choice(node, every, "link", "links")

    def _submodel(self, call: Call, usage: str, within: frozenset[str]) -> Regression:
        given = arguments_of(call, usage, ("family", "link", "event"))
        left, right = _sides(given.values[0], f"{call.function}() holds a regression.", usage)
        response = self.algebra.column(left)
        model = Regression(Factor.of(response), self._terms(right, leaving={response}, within=within))
        if response in model.terms.columns:
            raise Mistake(right, f"`{response}` is on both sides of the ~.", "Remove it from the right.")
        extra = [MULTINOMIAL] if call.function == "nuisance" else []
        families = [name for name, rule in self.vocabulary.families.items() if rule.support != "ordinal"]
        return self._distribution(model, given.options, [*families, *extra])

    def _nuisance(self, outcome: Regression, shadows: tuple[str, ...]) -> Nuisance | None:
        for call in self.nuisances:
            if len(call.arguments) == 1 and isinstance(call.arguments[0], Name):
                if call.arguments[0].name not in ("cells", "auto"):
                    advice = "Write nuisance(cells), nuisance(auto), or a regression such as nuisance(u ~ z)."
                    raise Mistake(call.arguments[0], "This is not a nuisance model.", advice)
                if len(self.nuisances) > 1:
                    raise Mistake(call, "This models all the covariates.", "Remove it or the other nuisance clauses.")
                return Nuisance("cells" if call.arguments[0].name == "cells" else "auto")
        if not self.nuisances:
            return None
        if not shadows:
            raise Mistake(self.nuisances[0], "nuisance() needs a shadow.", "Name it with a clause such as shadow(z).")
        links = [(self._submodel(call, "nuisance(u ~ z)", outcome.terms.columns), call) for call in self.nuisances]
        return arrange_links(links, outcome, shadows)

    def _method(self, call: Call) -> dict[str, Any]:
        given = arguments_of(call, "method(pseudo)", ("pairs", "steps"))
        method = choice(given.values[0], self.vocabulary.methods, "method", "methods")
        fields: dict[str, Any] = {"method": method}
        for option, node in given.options.items():
            if method != {"pairs": "conditional", "steps": "heckman"}[option]:
                raise Mistake(node, f"The {method} method uses no {option}.", f"Remove {option}=.")
            if option == "pairs":
                fields["pairs"] = choice(node, ("all",), "setting", "settings")
            elif whole_number(node, "a number of steps", 1, 2) == 2:
                fields["steps"] = 2
        return fields

    def _penalty(self, call: Call, spec: Spec, reserved: set[str]) -> PenaltySpec:
        given = arguments_of(call, "penalty(scad, tune=bic)", ("tune", "outcome", "propensity", "keep", "refit"))
        options = given.options
        return PenaltySpec(
            choice(given.values[0], self.vocabulary.penalties, "penalty", "penalties"),
            choice(options.get("tune", Name("bic")), ("bic", "aic", "cv"), "criterion", "criteria"),
            _strength(options.get("outcome")),
            _strength(options.get("propensity")),
            self._kept(options["keep"], spec, reserved) if "keep" in options else Terms(),
            flag(options["refit"]) if "refit" in options else None,
        )

    def _kept(self, node: Node, spec: Spec, reserved: set[str]) -> Terms:
        if not self.vocabulary.custom_moments:
            return self._terms(node, leaving=reserved, within=spec.variables)
        # With custom moments these may be the names of parameters, which are no columns.
        kept = Algebra(None).terms(node)
        if kept.pattern:
            raise Mistake(node, "With custom moments, keep= takes no patterns.", "Write the names, as in keep=a + b.")
        return kept


def _sides(node: Node, problem: str, usage: str) -> tuple[Node, Node]:
    match node:
        case Chain((left, right), ("~",)):
            return left, right
    raise Mistake(node, problem, f"Write it as {usage}.")


def _strength(node: Node | None) -> float | None:
    if node is not None and not isinstance(node, Number):
        raise Mistake(node, "A penalty's strength is a number, 0 or more.", "Write it as in outcome=0.1.")
    return None if node is None else node.value
