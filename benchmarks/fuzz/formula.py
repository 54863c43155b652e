"""Fuzz the formula and hypothesis parsers, and the design stage behind them, under a time and a memory cap.

    python benchmarks/fuzz/formula.py --seconds 60 --seed 1

Every text must give a ModelspecError, or a model that prints, parses back and encodes to finite numbers.
Prints one example of each kind of fault, and exits with 1 if there is any. Needs POSIX signals and limits.
"""

import argparse
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from modelspec.design import bind, gather
from modelspec.errors import ModelspecError, ModelspecWarning
from modelspec.spec import FamilyRule, Vocabulary, parse, parse_hypothesis

FAMILIES = {
    "binomial": FamilyRule(("logit", "probit", "log"), "binary"),
    "gaussian": FamilyRule(("identity",), "real"),
    "poisson": FamilyRule(("log",), "count"),
    "gamma": FamilyRule(("log",), "positive"),
    "ordinal": FamilyRule(("logit",), "ordinal"),
}
COLUMNS = ["u", "u", "z", "z", "v", "g", "flag", "`my col`", "C", "Intercept", "आयु", "n", "gappy"]
LABELS = ["Intercept", "u", "u:z", "g[T.b]", "log(u + 1)", "my col", "2020", "_", "e5"]
NUMBERS = ["0", "1", "2", "3", "0.5", "1e308", "1e-320", "20", "199"]
SCRAPS = [*"()~|+-*/:^,=.`\"'#<>![]\\\n\t\0 ", "==", "1e999", "\u0301", "\u200d", "\ud800", "“", "I(", "y", *NUMBERS]
MAX_MESSAGE = 5_000


def make_data() -> pd.DataFrame:
    """A small table with a column of each type."""
    rng, rows = np.random.default_rng(0), 90
    lost = np.where(rng.random(rows) < 0.3, np.nan, 0)
    return pd.DataFrame(
        {
            **{name: rng.lognormal(size=rows) for name in ("u", "z", "my col", "C", "Intercept", "आयु")},
            "y": rng.poisson(3, rows) + lost,
            "b": pd.Series(rng.choice(["yes", "no"], rows)).mask(np.isnan(lost)),
            "v": rng.integers(2, size=rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "flag": rng.random(rows) < 0.5,
            "n": rng.integers(4, size=rows),
            **{f"rw{number}": rng.integers(1, 4, size=rows) for number in range(3)},
            "gappy": rng.normal(size=rows) + lost[::-1],
        }
    )


def arithmetic(rng: random.Random, depth: int) -> str:
    """A random expression for the inside of a function."""
    if depth == 0 or rng.random() < 0.3:
        return rng.choice([*COLUMNS, *COLUMNS, *NUMBERS, '(g == "a")'])
    a, b = arithmetic(rng, depth - 1), arithmetic(rng, depth - 1)
    function = rng.choice(["I", "log", "log10", "log2", "log1p", "exp", "sqrt", "abs", "center", "scale"])
    return rng.choice(
        [f"{a} {rng.choice('+-*/^')} {b}", f"({a} {rng.choice('+*^>')} {b})", f"-{a}", f"{function}({a})"]
    )


def terms(rng: random.Random, depth: int) -> str:
    """A random right-hand side."""
    if depth and rng.random() < 0.7:
        a, b = terms(rng, depth - 1), terms(rng, depth - 1)
        joined = f"{a} {rng.choice('++++-*:/')} {b}"
        return rng.choice([joined, joined, f"({joined})", f"({joined})^2"])
    if rng.random() < 0.6:
        return rng.choice([*COLUMNS, *COLUMNS, "0", "1", ".", 'cols("[uv]*")'])
    inner, size = arithmetic(rng, rng.randrange(3)), rng.choice(NUMBERS)
    calls = ["I({})", "log({})", "scale({})", "offset({})", "C({})", "C({}, ref={})", "poly({}, {})", "bs({}, {})"]
    calls += ["ns({}, {})", "ns({}, knots=c(1, {}))", "factor({})"]
    return rng.choice(calls).format(inner, size)


def formula(rng: random.Random) -> str:
    """A random formula, which is more often well formed than not."""
    outcome = rng.choice(["y", "y", "y", "b", "b", "log(y + 1)", "I(y > 2)", "scale(y)", "y + gappy", "I(b)", "g"])
    some, column = terms(rng, 1), rng.choice(COLUMNS)
    methods = [
        [],
        ["shadow(z)"],
        ["shadow(z, v)", f"method({rng.choice(['pseudo', 'conditional, pairs=all', 'el', 'selection'])})"],
        ["shadow(z)", f"nuisance({rng.choice(['cells', 'auto', 'z ~ .', f'z ~ {some}', 'u ~ z'])})"],
        ["shadow(z)", f"propensity({outcome} * ({some}), link=probit)"],
        [f"propensity({some})", f"calibrate({terms(rng, 1)})", f"instruments({terms(rng, 1)})"],
        [f"auxiliary({column} ~ {outcome} + {some})"],
        [f"propensity({some})", f"method({rng.choice(['ipw', 'aipw', 'heckman', 'heckman, steps=2'])})"],
        ["shadow(z)", "method(ipw)"],
        [f"visits({column})", f"dropout({rng.choice(['at_random', 'copy_reference'])}, arm=v, reference=0)"],
        [f"visits(time={column}, id={rng.choice(COLUMNS)})"],
        [f"weights({column})", f'replicates(cols("rw*"), type=sdr, rscales={rng.choice(NUMBERS)})'],
    ]
    extras = [
        f"family({rng.choice([*FAMILIES, 'link=probit', 'event=no', 'binomial, event=0'])})",
        f"penalty(scad, keep={terms(rng, 0)}, outcome={rng.choice(NUMBERS)}, refit=false)",
        *(f"{clause}({rng.choice(COLUMNS)})" for clause in ("weights", "counts", "cluster", "fpc", "trials")),
        f"strata({rng.choice(COLUMNS)}, lonely={rng.choice(['fail', 'adjust', 'average', 'certainty'])})",
        f"subset({arithmetic(rng, 1)} > 1)",
        f"incomplete({rng.choice(['drop', f'impute, using={terms(rng, 0)}'])})",
    ]
    clauses = rng.choice(methods) + [clause for clause in extras if rng.random() < 0.08]
    rng.shuffle(clauses)
    return " | ".join([f"{outcome} ~ {terms(rng, rng.randrange(4))} + z", *clauses])


def hypothesis(rng: random.Random) -> str:
    """Random equations in the labels."""
    words = [rng.choice([*LABELS, *LABELS, *NUMBERS, "`my col`"]) for _ in range(rng.randint(1, 6))]
    return words[0] + "".join(rng.choice([" + ", "-", "*", "/", " = ", ", "]) + word for word in words[1:])


def mutated(rng: random.Random, text: str) -> str:
    """The text with a few pieces cut out, put in, or repeated many times."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.randrange(8)
        repeated = text[start:end] * rng.choice([2, 2, 2, 2, 2, 2, 50, 3000])
        text = text[:start] + rng.choice(["", rng.choice(SCRAPS), rng.choice(SCRAPS), repeated]) + text[end:]
    return text


def large_texts() -> Iterator[str]:
    """Texts near and past each limit."""
    wide = " + ".join(f"x{number}" for number in range(999))
    for size in (30, 1_000, 24_000):
        for opening, closing in [("(", ")"), ("I(", ")"), ("-", ""), ("u^", ""), ("(u+", ")"), ("scale(", ")")]:
            yield f"y ~ I({opening * size}u{closing * size})"
            yield f"{opening * size}u{closing * size}"
        for piece in ["u+", "u*", ".:", "./", "``", '"', "a", "1", "u,", "u|", "#\n", " ", "u ", "g[T.", "(.)^9+"]:
            yield f"y ~ {piece * size}u"
            yield f"{piece * size}u"
        yield "y ~ I(" + "+".join(f"scale(u*{number})" for number in range(size // 5)) + ")"
        yield "y ~ z | shadow(z)" + "".join(f" | nuisance(x{k} ~ x{k + 1})" for k in range(size // 8))
        yield "y ~ " + "+".join(f"bs(u+{number}, 80)" for number in range(size // 5))
    yield from (f"y ~ ({wide})^999", f"y ~ ({wide}):({wide})", "y ~ bs(u, 80) * bs(z, 80) * g")
    yield "y ~ u + z + I(" + "+".join(["abs(u - z)"] * 70) + ") | shadow(z)"


def exercise(text: str, vocabulary: Vocabulary, data: pd.DataFrame) -> None:
    """Take a formula as far as the design stage goes."""
    spec = parse(text, vocabulary)
    assert parse(str(spec), vocabulary) == spec
    if spec.imputes:  # its defaults are resolved only once its values are imputed
        gather(spec, data, vocabulary)
        return
    design = bind(spec, data, vocabulary)
    resolved = design.spec
    try:
        assert parse(str(resolved), vocabulary) == resolved
        # The frame has one row a subject, and only the kept rows, which are no sample under fpc().
        assert spec.visits or spec.fpc or bind(resolved, design.frame, vocabulary).spec == resolved
    except ModelspecError as error:
        raise AssertionError("The resolved formula is refused.") from error
    for some in resolved.term_lists:
        assert np.isfinite(design.encoder(some).matrix(design.table)[design.observed]).all()
    if resolved.shadows:
        nodes = {name: design.table[name].take(slice(20)) for name in resolved.shadows}
        split = design.encoder(resolved.outcome.terms).split(design.table, nodes)
        assert np.isfinite(split.left).all() and np.isfinite(split.right).all()  # noqa: PT018


def cases(rng: random.Random, seconds: float) -> Iterator[tuple[str, str]]:
    """The parser to try and its text: the large ones first, then random ones until the time is up."""
    for text in large_texts():
        yield "formula" if "~" in text else "hypothesis", text
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        kind, text = ("hypothesis", hypothesis(rng)) if rng.random() < 0.2 else ("formula", formula(rng))
        yield kind, mutated(rng, text) if rng.random() < 0.4 else text


def out_of_time(*_: object) -> None:
    """Stop the case that is running."""
    raise TimeoutError


def main() -> int:
    """Run the cases and report."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=30, help="time for random cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--case-seconds", type=float, default=3, help="cap on one case's processor time")
    parser.add_argument("--megabytes", type=int, default=2_000, help="cap on the process's data")
    options = parser.parse_args()
    rng, data = random.Random(options.seed), make_data()  # noqa: S311
    resource.setrlimit(resource.RLIMIT_DATA, (options.megabytes * 2**20,) * 2)
    signal.signal(signal.SIGPROF, out_of_time)
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", ModelspecWarning)
    tally: Counter[str] = Counter()
    faults: dict[str, str] = {}
    for kind, text in cases(rng, options.seconds):
        signal.setitimer(signal.ITIMER_PROF, options.case_seconds)
        try:
            if kind == "hypothesis":
                parse_hypothesis(text, LABELS)
            else:
                exercise(text, Vocabulary(FAMILIES, ("scad",), custom_moments=rng.random() < 0.1), data)
            tally["accepted"] += 1
        except ModelspecError as error:
            tally["refused"] += 1
            if len(str(error)) > MAX_MESSAGE:
                faults.setdefault(f"Overlong message {str(error)[:12]!r}", text)
        except Exception as error:  # noqa: BLE001
            tally["faulty"] += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = str(error.__cause__ or "")[:40]
            faults.setdefault(f"{type(error).__name__} at {place.filename}:{place.lineno} {cause}", text)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    for fault, text in faults.items():
        print(f"{fault}\n    {text[:300]!a} ({len(text):,} characters)")
    print(f"{tally.total():,} cases: {dict(tally)}; {len(faults)} kinds of fault")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
