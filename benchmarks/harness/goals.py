"""What the statistical benchmarks share: their command line, quiet simulations, and a figure printed by its goal."""

import argparse
import math
import time
import timeit
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch

import pandas as pd

import modelspec as ms

SEED = 20_270_102


@dataclass(frozen=True)
class Run:
    """How one part is to be run."""

    samples: int
    workers: int | None

    def simulate(self, generator, models, truth=None):
        """Run `ms.simulate` at this size. Failures are in the tables, so their warnings are left out."""
        with warnings.catch_warnings(action="ignore", category=ms.ModelspecWarning):
            return ms.simulate(generator, models, truth=truth, samples=self.samples, seed=SEED, workers=self.workers)

    def rates(self, generator, events):
        """Tabulate how often each event happens. `events(data)` maps names to flags; "fit failed" is added."""

        def flags(data):
            return pd.DataFrame({"estimate": pd.Series(events(data), dtype=float)})

        study = self.simulate(generator, {"events": flags}, truth={("none", "none"): 0.0})
        happened = study.estimates.groupby("term", sort=False)["estimate"].agg(["mean", "sem"])
        happened.loc["fit failed"] = study.failures()[["failed", "failed_mcse"]].iloc[0].to_numpy()
        return happened


@dataclass(frozen=True)
class Part:
    """A piece of a benchmark that can be run alone, and the number of samples that its goals call for."""

    measure: Callable[[Run], None]
    samples: int


def report(label, value, error=math.nan, *, low=None, high=None):
    """Print one figure, with its Monte Carlo error and its goal if it has them."""
    text = f"  {label:<58}{value:>9.3f}" + (" " * 8 if math.isnan(error) else f" ({error:.3f})")
    if low is not None or high is not None:
        goal = f"at most {high}" if low is None else f"at least {low}" if high is None else f"{low} to {high}"
        met = (low is None or value >= low) and (high is None or value <= high)
        text += f"   goal: {goal}, {'met' if met else 'MISSED'}"
    print(text.rstrip(), flush=True)


def best_time(work, repeats=5):
    """Return the least time of several runs, and the work's result, after one run that fills the caches."""
    result = work()
    return min(timeit.repeat(work, number=1, repeat=repeats)), result


def report_race(ours, theirs, goal):
    """Print both times, and how many times faster we are."""
    report(f"times faster ({ours:.4f} s against {theirs:.3f} s)", theirs / ours, low=goal)


def report_gap(ours, theirs, most=0.02):
    """Print the largest distance between the two sides' coefficients."""
    gap = (ours["estimate"] - theirs) / ours["se"]
    report("largest difference, in standard errors", gap.abs().max(skipna=False), high=most)


def matching(parser, names, patterns):
    """Return the names that match any pattern, and refuse a pattern that matches none."""
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"nothing matches {pattern!r}; choose from {', '.join(names)}")
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def main(description: str, parts: Mapping[str, Part]):
    """Run the parts that the command line asks for."""
    parser = argparse.ArgumentParser(description=description, epilog=f"Parts: {', '.join(parts)}")
    parser.add_argument("--samples", type=int, help="samples for each part (default: what its goal calls for)")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PART", help="names or glob patterns")
    parser.add_argument("--workers", type=int, help="processes (default: every core)")
    options = parser.parse_args()
    for name in matching(parser, parts, options.only):
        run, started = Run(options.samples or parts[name].samples, options.workers), time.perf_counter()
        print(f"{name}: {run.samples} samples", flush=True)
        parts[name].measure(run)
        print(f"  took {time.perf_counter() - started:.1f} s", flush=True)
