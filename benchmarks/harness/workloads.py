"""Every method, family and feature as a timed piece of work.

`python workloads.py NAME ROWS COLUMNS SEED` times one and prints JSON; `timed` does that in a fresh process.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

import modelspec as ms
from modelspec.study.designs import ContinuousShadow, Trial

MODELSPEC = str(Path(sys.executable).with_name("modelspec"))
CHAIN = "shadow(z) | nuisance(u1 ~ u2 + z) | nuisance(u2 ~ z)"
METHODS = {
    "complete_case": "method(complete_case)",
    "pseudo": "shadow(z) | method(pseudo)",
    "conditional": "shadow(z) | method(conditional)",
    "ipw": "shadow(z)",
    "aipw": "propensity(u1 + u2) | method(aipw)",
    "et": "shadow(z) | method(et)",
    "el": "propensity(u1 + u2) | method(el)",
    "gmm": "propensity(u1 + u2) | method(gmm)",
    "selection": "propensity(y + u1) | method(selection)",
    "heckman": "propensity(u1 + u2 + proxy) | method(heckman)",
    "auxiliary": "auxiliary(proxy ~ y + u1)",
}
CLAUSES = METHODS | {"et-at-random": "propensity(u1 + u2)", "pseudo-normal": "shadow(z) | nuisance(z ~ u1 + u2)"}
JUMP = 'dropout(jump_to_reference, arm=arm, reference="placebo")'
SURVEY = "weights(w) | cluster(cluster) | strata(stratum)"


@dataclass(frozen=True)
class Input:
    """A simulated sample with `columns` covariates and a skewed shadow."""

    rows: int
    columns: int
    seed: int

    def data(self, family="gaussian", **options):
        """Draw the sample, with a noisy `proxy` of the outcome."""
        rng = np.random.default_rng(self.seed)
        design = ContinuousShadow(rows=self.rows, extra=self.columns - 3, family=family, skewed=True, **options)
        population = design.population(rng)
        data = population.frame
        data["proxy"] = data["y"] + rng.standard_normal(len(data))
        data["y"] = data["y"].where(rng.random(len(data)) < population.chance)
        return data

    @cached_property
    def regression(self):
        """The regression on every covariate."""
        return ContinuousShadow(extra=self.columns - 3).regression

    def formula(self, method, *clauses):
        """The regression under one of `CLAUSES`."""
        return " | ".join([self.regression, CLAUSES[method], *clauses])


def incomplete_covariates(rows, columns):
    """Correlated covariates that each lack a tenth of their values, and an outcome that lacks a third."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(rows, columns)) + 0.6 * rng.normal(size=(rows, 1))
    y = np.where(rng.random(rows) < 1 / 3, np.nan, values.mean(axis=1) + rng.normal(size=rows))
    values[rng.random(values.shape) < 0.1] = np.nan
    return pd.DataFrame(values).add_prefix("x").assign(y=y)


def _ordered(data, _):
    return data.assign(y=pd.qcut(data["y"], 5, labels=False))


def _out_of_ten(data, _):
    return data.assign(y=pd.qcut(data["y"], 11, labels=False), n=10)


def _with_gaps(data, rng):
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < 0.1) for name in ("u1", "u2")})


def _replicated(data, rng):
    return data.assign(w=1.0, **{f"rw{index}": rng.choice([0.5, 1.5], len(data)) for index in range(40)})


# What a clause needs of the data.
VARIANTS = {
    "ordinal": ("family(ordinal)", _ordered),
    "trials": ("trials(n)", _out_of_ten),
    "imputed": ("incomplete(impute)", _with_gaps),
    "subset": ("subset(I(u1 > 0))", lambda data, _: data),
    "replicates": ('weights(w) | replicates(cols("rw*"), type=fay, rho=0.5)', _replicated),
}


def _trial(given, family="gaussian", gaps=0.03):
    """Six visits in long form, so that the table has the given rows, with further covariates at baseline."""
    design, rng = Trial(rows=given.rows // 6, visits=6, gaps=gaps, family=family), np.random.default_rng(given.seed)
    data, names = design(rng), [f"x{index}" for index in range(given.columns - 2)]
    data[names] = rng.standard_normal((design.rows, len(names)))[data["patient"] - 1]
    return design.regression.replace("~", f"~ {' + '.join(names)} +"), data


# Each function below prepares what is not to be timed, and returns what is.


def fitting(method, clauses, given, **options):
    """Parse, encode, fit and take standard errors."""
    data = given.data(**options)
    return lambda: ms.fit(given.formula(method, *clauses), data).se


def fitting_variant(method, variant, given):
    """Fit with one of `VARIANTS`."""
    clause, change = VARIANTS[variant]
    data = change(given.data(), np.random.default_rng(given.seed))
    return lambda: ms.fit(given.formula(method, clause), data).se


def fitting_trial(clauses, given, **options):
    """Fit a trial with dropout."""
    formula, data = _trial(given, **options)
    return lambda: ms.fit(" | ".join([formula, *clauses]), data).se


def using_trial(feature, given):
    """Use one feature of a trial's fit."""
    return partial(feature, ms.fit(*_trial(given)))


def ranking_shadows(given):
    """Rank two candidate shadows."""
    return partial(ms.shadows, given.regression, given.data(), candidates=["z", "u1"])


def using(method, feature, given):
    """Use one feature of a finished fit."""
    data = given.data()
    return partial(feature, ms.fit(given.formula(method), data), data)


def comparing(given):
    """Set three methods side by side."""
    data = given.data()
    return lambda: ms.compare(
        {name: given.formula(name) for name in ("complete_case", "pseudo", "et")}, data
    ).to_latex()


def _saved(given, suffix):
    data, path = given.data(), Path(f"data.{suffix}")
    if suffix == "sav":
        import pyreadstat

        pyreadstat.write_sav(data, path)
    elif suffix == "dta":
        data.to_stata(path, write_index=False)
    else:
        {"csv": data.to_csv, "parquet": data.to_parquet, "xlsx": data.to_excel}[suffix](path, index=False)
    return path


def reading(suffix, given):
    """Read a file and bind a model to it."""
    return partial(ms.Model, given.regression, _saved(given, suffix))


def _command(*arguments):
    ran = subprocess.run([MODELSPEC, *map(str, arguments)], capture_output=True, text=True, check=False)
    if ran.returncode:
        raise RuntimeError(ran.stderr.strip().splitlines()[-1])


def command_fit(method, given):
    """Run `modelspec fit` as a whole process, summary and checks included."""
    return partial(_command, "fit", given.formula(method), _saved(given, "csv"))


def command_file(verb, given):
    """Run or check a model file of three models."""
    models = "\n".join(f'{name} = "{CLAUSES[name]}"' for name in ("complete_case", "pseudo", "et"))
    Path("study.toml").write_text(
        f'base = "{given.regression}"\neffects = ["u2"]\n[data]\npath = "{_saved(given, "csv")}"\n[models]\n{models}\n'
    )
    return partial(_command, verb, "study.toml")


def command_trial(given):
    """Run a model file of a trial under two assumptions, with a tipping map and a table."""
    formula, data = _trial(given)
    data.to_csv("data.csv", index=False)
    Path("study.toml").write_text(
        f'base = "{formula}"\ntipping = ["arm"]\n[data]\npath = "data.csv"\n[models]\n'
        f"random = 'dropout(at_random)'\njump = '{JUMP}'\n"
    )
    return partial(_command, "run", "study.toml")


def command_imputed(given):
    """Run `modelspec fit` with imputation and a shadow."""
    _with_gaps(given.data(), np.random.default_rng(given.seed)).to_csv("data.csv", index=False)
    return partial(_command, "fit", given.formula("ipw", "incomplete(impute)"), "data.csv")


FEATURES = {
    "check": lambda fit, _: fit.check(),
    "summary": lambda fit, _: str(fit),
    "predict": lambda fit, data: fit.predict(data),
    "effect": lambda fit, _: (fit.mean(), fit.effect("u1"), fit.effect("u2")),
    "subgroups": lambda fit, _: (fit.mean(by="u2"), fit.effect("u1", by="u2"), fit.adjusted_means("u2")),
    "quantile": lambda fit, _: fit.quantile([0.25, 0.5]),
    "sensitivity": lambda fit, _: fit.sensitivity("u1"),
    "bootstrap100": lambda fit, _: fit.bootstrap(100, seed=1).interval(),
}
RATIO_FEATURES = {
    "ratio-test": lambda fit, _: fit.test("u1 = 0.5", kind="ratio"),
    "ratio-interval": lambda fit, _: fit.interval(kind="ratio", terms=["u1"]),
    "ratio-region": lambda fit, _: fit.region("u1", "u2"),
}
WORKLOADS = {
    **{f"fit-{method}": partial(fitting, method, []) for method in CLAUSES},
    **{
        f"fit-{method}-{family}": partial(fitting, method, [f"family({family})"], family=family)
        for family in ("binomial", "poisson", "negbinomial", "gamma")
        for method in ("pseudo", "conditional", "et", "ipw")
    },
    **{
        f"fit-{name}-survey": partial(fitting, name, [SURVEY], clusters=48, weighted=True)
        for name in ("pseudo", "et", "ipw")
    },
    **{
        f"fit-{method}-{name}": partial(fitting_variant, method, name)
        for name in VARIANTS
        for method in ("complete_case", "ipw")
    },
    "fit-heckman-two-step": lambda given: partial(ms.fit, given.formula("heckman")[:-1] + ", steps=2)", given.data()),
    "fit-visits": partial(fitting_trial, []),
    "fit-visits-jump": partial(fitting_trial, [JUMP]),
    "fit-visits-binomial": partial(fitting_trial, [], family="binomial", gaps=0),
    "fit-visits-ipw": partial(fitting_trial, ["method(ipw)"], gaps=0),
    "by-visit": partial(using_trial, lambda fit: fit.by_visit("arm")),
    "tipping": partial(using_trial, lambda fit: fit.tipping("arm")),
    "confidence-set": partial(using, "ipw", lambda fit, _: fit.confidence_set("u1")),
    "shadows": ranking_shadows,
    **{
        f"scad-{method}": partial(fitting, method, ["penalty(scad)"])
        for method in ("complete_case", "pseudo", "conditional", "et-at-random")
    },
    "lasso-cv-et-at-random": partial(fitting, "et-at-random", ["penalty(lasso, tune=cv)"]),
    **{
        f"{name}-{method}": partial(using, method, use)
        for name, use in FEATURES.items()
        for method in ("pseudo", "et", "ipw")
    },
    **{f"{name}-et": partial(using, "et", use) for name, use in RATIO_FEATURES.items()},
    "compare": comparing,
    **{f"read-{suffix}": partial(reading, suffix) for suffix in ("csv", "parquet", "dta", "sav", "xlsx")},
    **{f"cli-fit-{method}": partial(command_fit, method) for method in METHODS},
    "cli-fit-imputed": command_imputed,
    "cli-run-trial": command_trial,
    **{f"cli-{verb}": partial(command_file, verb) for verb in ("check", "run")},
}


def pair_sum(given):
    """Fit the conditional likelihood over all pairs."""
    data = given.data()
    return lambda: ms.fit(f"{given.regression} | {CHAIN} | method(conditional, pairs=all)", data).coef.dropna()


@dataclass(frozen=True)
class Timing:
    """Seconds of the timed work, the process's peak memory, and why it gave no result if it gave none."""

    seconds: float
    gigabytes: float = float("nan")
    problem: str = ""
    answer: list[float] | None = None


def timed(name, given, timeout, **environment):
    """Time one workload in a fresh process, which is stopped after `timeout` seconds, preparation included."""
    command = [sys.executable, __file__, name, str(given.rows), str(given.columns), str(given.seed)]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as child,
    ):
        try:
            output, errors = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            return Timing(timeout, problem="timed out")
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)  # its own session, so its workers end with it
    if child.returncode:
        return Timing(float("nan"), problem=(errors.strip() or f"exit {child.returncode}").splitlines()[-1][:150])
    return Timing(**json.loads(output.splitlines()[-1]))


def _peak_bytes():
    own, children = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    if sys.platform == "darwin":
        return max(own, children)
    # On Linux ru_maxrss starts at the peak of whichever process started this one.
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return 1024 * max(own, children)


def _measure(name, given):
    warnings.simplefilter("ignore", ms.ModelspecWarning)
    work = (WORKLOADS | {"pair-sum": pair_sum})[name](given)
    if name == "pair-sum":
        work()  # threads cannot speed up loading the compiled loop
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    gigabytes = _peak_bytes() / 1e9
    print(
        json.dumps({"seconds": seconds, "gigabytes": gigabytes, "answer": list(result) if name == "pair-sum" else None})
    )


if __name__ == "__main__":
    _measure(sys.argv[1], Input(*map(int, sys.argv[2:])))
