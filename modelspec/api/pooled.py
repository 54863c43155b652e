"""The fit to several completed data sets. Each answer is that of every imputation's own fit, pooled by its rule."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, wraps
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from modelspec.api.bootstrap import Bootstrap
from modelspec.api.fit import Fit
from modelspec.backends.arrays import Array, by_size
from modelspec.backends.runtime.busy import busy
from modelspec.checks.verdicts import Check, Checks
from modelspec.errors import (
    FitError,
    ModelspecError,
    UsageError,
    collected_warnings,
    require_choice,
    require_flag,
    require_names,
    warn,
)
from modelspec.estimation.records import Weighting
from modelspec.fitting import BoundModel, warn_of_statuses
from modelspec.graphs.densities import mean_summand
from modelspec.imputation.completed import Imputed
from modelspec.inference.bootstrap import Resamples, gathered
from modelspec.inference.distributions import Test
from modelspec.inference.effects.questions import Question
from modelspec.inference.effects.scales import mean_measure
from modelspec.inference.effects.sensitivity import Tracer
from modelspec.pooling import diagnostics, rules, tables
from modelspec.pooling.members import Members
from modelspec.pooling.sensitivity import PooledTracer
from modelspec.results.estimates import Estimates, Rows
from modelspec.results.supplements import Supplement
from modelspec.results.uncertainty import TEST_KINDS

_KEPT_VALUES = 40_000_000  # rows × parameters × imputations; larger fits are made again for each question

# These are the same in every imputation, or read only the pooled members below. Any other member of `Fit` is refused.
SHARED = frozenset(
    "model formula method response family link event imputations params coef se plot table sensitivity tipping".split()  # noqa: SIM905
)


def _of_first(name: str) -> Any:
    return property(lambda self: getattr(self._first, name), doc=getattr(Fit, name).__doc__)


def _by_rubin(name: str) -> Any:
    """The member of `Fit` that gives a table of estimates with standard errors."""
    method = getattr(Fit, name)

    @wraps(method)
    def pooled(self: PooledFit, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(method).bind(self, *arguments, **options)
        given.apply_defaults()
        answers = self._ask(lambda fit: method(fit, *arguments, **options))
        return tables.pooled_answer(answers, given.arguments["level"], self.degrees_of_freedom)

    return pooled


def _no_rule(what: str) -> NoReturn:
    raise UsageError(
        f"{what} has no rule for pooling over imputations. Use the Wald intervals, the tests or the bootstrap, which "
        "are pooled; or fit each frame of fit.imputations to see it in one imputation."
    )


class PooledFit(Fit):
    """What `modelspec.fit` returns under `incomplete(impute)`, or for data that were imputed elsewhere."""

    def __init__(self, model: BoundModel, vcov: str | None) -> None:
        vars(self).update(model=model, _vcov=vcov, _members=Members(model), _kept={}, _errors={})
        count = self._members.count
        with collected_warnings():
            found = [each for each in self._over("Fitting the imputations", self._tried, range(count)) if each]
        if len(self._errors) == count:
            raise self._errors[0]
        if len(found) < 2 or 2 * len(self._errors) > count:
            raise FitError(self._failures)
        parameters, notes, rows, roots = zip(*found, strict=True)
        table = tables.pooled_parameters(parameters, self.degrees_of_freedom)
        if self._imputed:
            table = tables.unidentified(table, self._imputed.undetermined)
        if self._errors:
            warn(f"{self._failures} The others are pooled.")
            reason = f"the fit failed in {len(self._errors)} of {count} imputations, and the others may be untypical"
            table.loc[table["status"] == "ok", ["status", "reason"]] = ["weak", reason]
        vars(self).update(
            _table=table, _notes=Counter(n for each in notes for n in each), _rows=rows, _roots=sum(roots)
        )
        warn_of_statuses(table)

    _members: Members
    _vcov: str | None
    _kept: dict[int, Fit]
    _errors: dict[int, ModelspecError]
    _notes: Counter[str]
    _rows: tuple[Rows, ...]
    _roots: int

    # The fits to the imputations

    def _fitted(self, member: BoundModel) -> Fit:
        return Fit(member, *member.estimate(self._vcov))

    def _tried(self, index: int) -> tuple[pd.DataFrame, tuple[str, ...], Rows, bool] | None:
        """What is pooled at once from one imputation, or None if it has no fit. The first is kept, and small ones."""
        member = self._members.model(index)
        try:
            fit = self._fitted(member)
        except UsageError:
            raise
        except ModelspecError as error:
            self._errors[index] = error
            return None
        if not self._kept or len(member.design.counts) * len(fit._table) * self._members.count <= _KEPT_VALUES:
            self._kept[index] = fit
        return fit._table, fit.notes, fit.rows, bool(member.solutions.others)

    def _over[Answer](self, label: str, answer: Callable[[int], Answer], indices: Sequence[int]) -> list[Answer]:
        """The answer for each imputation. The first fills the caches that all share, before the others take threads."""
        design = self.model.design
        with busy(label, len(indices)) as advance:

            def counted(index: int) -> Answer:
                found = answer(index)
                advance(1)
                return found

            return [counted(indices[0]), *by_size(counted, indices[1:], len(design.counts) * len(design.table) // 4)]

    def _fit(self, index: int) -> Fit:
        with collected_warnings():
            return self._kept.get(index) or self._fitted(self._members.model(index))

    @property
    def _first(self) -> Fit:
        return self._kept[min(self._kept)]

    @property
    def _fitted_indices(self) -> list[int]:
        return [index for index in range(self._members.count) if index not in self._errors]

    @property
    def _failures(self) -> str:
        return diagnostics.failures(
            {index: str(error) for index, error in sorted(self._errors.items())}, self._members.count
        )

    def _each(self, answer: Callable[[int], Any]) -> list[Any]:
        """The answer for each imputation that has a fit. A warning is raised once."""
        with collected_warnings() as messages:
            answers = self._over("Pooling", answer, self._fitted_indices)
        for message in dict.fromkeys(messages):
            warn(message)
        return answers

    def _ask(self, question: Callable[[Fit], Any]) -> list[Any]:
        return self._each(lambda index: question(self._fit(index)))

    def _analyses(self) -> list[Fit]:
        return self._ask(lambda fit: fit)

    @property
    def _parameters(self) -> NoReturn:
        raise UsageError("This needs fits to one data set, and a pooled fit rests on several imputations.")

    # What was fitted

    assumption = _of_first("assumption")
    vcov_kind = _of_first("vcov_kind")
    degrees_of_freedom = _of_first("degrees_of_freedom")
    selection = _of_first("selection")
    criteria = None  # a likelihood of imputed values is none of the data
    roots = None  # they cannot be matched across imputations, so a note and a check count them

    @property
    def _imputed(self) -> Imputed | None:
        return self.model.completed if isinstance(self.model.completed, Imputed) else None

    @property
    def notes(self) -> tuple[str, ...]:
        """How the data were imputed, and the choices that most imputations' fits made."""
        count = len(self._rows)
        notes = [note for note, times in self._notes.items() if 2 * times > count]
        if (others := len(self._notes) - len(notes)) > 0:
            note = next(note for note in self._notes if note not in notes)
            notes.append(f"In {self._notes[note]} of {count} imputations{' (others differ)' * (others > 1)}: {note}")
        if self._roots:
            notes.append(f"The equations have several roots in {self._roots} of {count} imputations.")
        given = f"The fits to {self._members.count} completed data sets are pooled by Rubin's rules."
        return (diagnostics.description(self._imputed.imputations) if self._imputed else given, *notes)

    @property
    def rows(self) -> Rows:
        """How many rows were used, observed and dropped: in the median imputation, if that differs."""
        return sorted(self._rows, key=lambda rows: rows.total)[len(self._rows) // 2]

    # Estimates

    def _params_at(self, level: float) -> pd.DataFrame:
        return tables.at_level(self._table, level)

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance within imputations, plus that between them."""
        found = self._ask(lambda fit: (fit.coef.to_numpy(), fit.vcov.to_numpy()))
        total, known = rules.total_covariance(*map(np.array, zip(*found, strict=True))), self.coef.notna().to_numpy()
        return pd.DataFrame(np.where(known & known[:, None], total, np.nan), self._terms, self._terms)

    @property
    def weighting(self) -> Weighting[pd.Series[float]] | None:
        """A weighting method's balance, propensities and weights, each as its mean over the imputations."""
        if (first := self._first.weighting) is None:
            return None
        found = self._ask(lambda fit: fit.weighting)
        if not all(each.weights.index.equals(first.weights.index) for each in found):
            return None
        return Weighting(**{name: tables.averaged([vars(each)[name] for each in found]) for name in vars(first)})

    def interval(
        self, level: float = 0.95, kind: str = "wald", terms: str | Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Columns lower and upper, by t with each coefficient's own degrees of freedom."""
        require_choice(kind, "kind", TEST_KINDS)
        if kind == "ratio":
            _no_rule('interval(kind="ratio")')
        positions = self._positions(self._terms if terms is None else require_names(terms, "terms"))
        return self._params_at(level)[["lower", "upper"]].iloc[positions].droplevel(0).rename_axis(None)

    def test(self, hypothesis: str, kind: str = "wald") -> Test:
        """Test a term or linear equations: by "wald", pooled as D1, or by the likelihood "ratio", pooled as D2."""
        require_choice(kind, "kind", TEST_KINDS)
        rows, values = self._first._hypothesis(hypothesis)
        rows = rows[:, : len(self._terms)]
        if self._imputed:
            named = [term for term, column in zip(self._terms, rows.T, strict=True) if column.any()]
            self._require_estimates([term for term in named if term in self._imputed.undetermined])
        if kind != "wald":
            return rules.combined_test(self._ask(lambda fit: fit.test(hypothesis, kind)))

        def contrasts(fit: Fit) -> tuple[int, Array, Array]:
            rank = fit.test(hypothesis).df  # it also refuses what this imputation cannot test
            picked = rows @ fit._picked(self._terms)
            along = picked @ fit._estimate.jacobian
            return rank, picked @ fit._estimate.values - values, along @ fit._estimate.covariance @ along.T

        ranks, estimates, covariances = map(np.array, zip(*self._ask(contrasts), strict=True))
        scales = np.sqrt(np.diag(covariances.mean(axis=0)))
        correlations = covariances / scales / scales[:, None]
        return rules.wald_test(estimates / scales, correlations, self.degrees_of_freedom, int(ranks[0]))

    @cached_property
    def overidentification(self) -> Test | None:
        """The test of the overidentifying restrictions, if there are any, pooled as D2."""
        if self._first.overidentification is None:
            return None
        return rules.combined_test([test for test in self._ask(lambda fit: fit.overidentification) if test])

    def difference(self, other: Estimates, level: float = 0.95) -> pd.DataFrame:
        """This fit's coefficients less those of another on the same imputations, pooled over the pairs."""
        if not (isinstance(other, PooledFit) and self._members.same_data(other._members)):
            raise UsageError(
                "A difference needs two fits to the same imputations. Fit both with ms.compare, which shares them "
                "among the models that have incomplete(impute), or fit both to the frames of fit.imputations."
            )
        found = self._each(lambda at: None if at in other._errors else self._fit(at).difference(other._fit(at), level))
        if len(found := [each for each in found if each is not None]) < 2:
            raise UsageError("Fewer than two imputations have both fits, so their difference cannot be pooled.")
        return tables.pooled_frame(found, level, self.degrees_of_freedom)

    @cached_property
    def _checks(self) -> Checks:
        checks = tables.pooled_checks(self._ask(lambda fit: tuple(fit.check())))
        if self._errors:
            checks.append(Check("failed imputations", "objection", self._failures))
        if self._imputed:
            checks.append(diagnostics.convergence(self._imputed.imputations))
        return Checks((*checks, *diagnostics.monte_carlo(pd.DataFrame(self._table.loc["outcome"]), len(self._rows))))

    def check(self) -> Checks:
        """The method's diagnostics, each as the median imputation has it, and those of the imputation itself."""
        return self._checks

    def _pooled_supplement(self, name: str, found: Sequence[dict[str, pd.DataFrame]], level: float) -> pd.DataFrame:
        """A table with standard errors goes by Rubin's rules, and a descriptive one is averaged."""
        frames = [each[name] for each in found]
        if "se" in frames[0]:
            return tables.pooled_frame(frames, level, self.degrees_of_freedom)
        return pd.DataFrame(tables.averaged(frames))

    def _supplements(self, level: float) -> Iterator[Supplement]:
        if own := list(self._first._supplements(level)):
            every = self._ask(lambda fit: own if fit is self._first else list(fit._supplements(level)))
            found = [{each.name: each.frame for each in supplements} for supplements in every]
            for supplement in (each for each in own if all(each.name in frames for frames in found)):
                yield replace(supplement, frame=self._pooled_supplement(supplement.name, found, level))
        table = self._table.loc["outcome"]
        columns = {"df": table["df"].round(1), "fmi": table["fmi"], "Monte Carlo error": table["mc_error"]}
        frame = pd.DataFrame(columns).rename_axis("term").reset_index()
        yield Supplement("imputation_error", "Fraction of missing information (fmi) and Monte Carlo error", frame)
        if self._imputed:
            made = self._imputed.imputations
            yield Supplement("missing_covariates", "Patterns of missing covariates", diagnostics.patterns(made))
            yield Supplement("imputed", "Imputed and observed values", diagnostics.distributions(made), shown=False)
            yield Supplement("chains", "Chains of the imputation", diagnostics.chains(made), shown=False)

    # Answers

    mean = _by_rubin("mean")
    effect = _by_rubin("effect")
    adjusted_means = _by_rubin("adjusted_means")
    quantile = _by_rubin("quantile")
    by_visit = _by_rubin("by_visit")

    def predict(self, new: object = None, level: float = 0.95, scale: str = "response") -> pd.DataFrame:
        """The mean outcome for each row of `new`, or of the rows used, pooled on the link's scale."""
        linked = str(scale) == "response" and len(self._first._margins().targets) == 1  # an ordinal outcome has several
        found = self._ask(lambda fit: fit.predict(new, level, "link" if linked else scale))
        pooled = tables.pooled_frame(found, level, self.degrees_of_freedom)
        if not linked:
            return pooled
        mean = mean_summand(self.model.registry.links[str(self.link)])
        ends = [mean.value(pooled[name].to_numpy()) for name in ("lower", "upper")]
        centre, slope = mean(((), (0,)), pooled["estimate"].to_numpy())
        errors = pooled["se"].to_numpy() * np.abs(slope)
        pooled = pooled.assign(estimate=centre, se=errors, lower=np.minimum(*ends), upper=np.maximum(*ends))
        pooled.attrs["measure"] = measure = mean_measure(self._first.model.design)
        return pooled.rename_axis(columns=measure)

    def _tracer(self, traced: str | Question, level: float, null: float) -> tuple[str, Tracer]:
        if isinstance(traced, str):
            self._require_estimates([traced])
        names, tracers = zip(*self._ask(lambda fit: fit._tracer(traced, level, null)), strict=True)
        scale = "identity" if isinstance(traced, str) else traced.scale
        return names[0], PooledTracer(tracers, scale, level, self.degrees_of_freedom)

    def patterns(self, by: str | None = None) -> pd.DataFrame:
        """The subjects with each pattern of visits, as the mean over the imputations if the arm is imputed."""
        return pd.DataFrame(tables.averaged(self._ask(lambda fit: fit.patterns(by))))

    def trajectories(self, by: str | None = None) -> pd.DataFrame:
        """The observed means by arm and last visit, as the mean over the imputations if the arm is imputed."""
        return pd.DataFrame(tables.averaged(self._ask(lambda fit: fit.trajectories(by))))

    def bootstrap(
        self,
        replicates: int = 1000,
        *,
        seed: int | None = None,
        workers: Any = None,
        progress: bool | None = None,
        reselect: bool = False,
    ) -> Bootstrap:
        """Resample the incomplete data, impute each resample afresh, and average the fits to its imputations."""
        if self._imputed is None:
            raise UsageError(
                "A bootstrap must impute inside each resample, which it cannot do for data that were imputed "
                "elsewhere. Use the pooled intervals, or give the original data and write incomplete(impute)."
            )
        if require_flag(reselect, "reselect"):
            _no_rule("bootstrap(reselect=True)")
        sampling, parameters = self._imputed.imputations.units.sampling, self._first._parameters
        sampling.require_resampling()
        resamples = Resamples.checked(sampling, replicates, seed)
        estimate = self._table["estimate"].reindex(parameters.index())
        refit = partial(self._members.replicate, parameters.labels)
        draws, converged = resamples.run(refit, workers=workers, progress=progress)
        return Bootstrap(gathered(parameters, estimate, resamples, draws, converged), _source=self)


def _refusal(name: str) -> Any:
    """What stands for a member of `Fit` that has no rule, so that it never answers from one imputation."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        """Refused: there is no rule for pooling it over imputations."""
        _no_rule(f"fit.{name}")

    return refuse if inspect.isfunction(getattr(Fit, name)) else property(refuse)


REFUSED = frozenset(name for name in dir(Fit) if not name.startswith("_")) - SHARED - vars(PooledFit).keys()
for _name in REFUSED:
    setattr(PooledFit, _name, _refusal(_name))
