"""Rerun both papers' simulation studies, store the figures in docs/studies.csv, and rewrite docs/studies.md's tables.

Each part is stored as it ends, so an interrupted run can go on with --only. A bare --only just rewrites the tables.
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from factor_model import factor_moments
from thresholding import hard, soft, thresholded

import modelspec as ms
from modelspec.study.designs import FactorExperiment, ShadowTable3, ShadowTable4, Study, TiltingExperiment

HERE = Path(__file__).resolve().parent
SEED = 1
KEYS = ["part", "model", "block", "term", "measure"]


@dataclass(frozen=True)
class Arm:
    """Models fitted to the samples of one design."""

    design: Study
    models: Mapping[str, str | Callable]
    samples: int = 500


@dataclass(frozen=True)
class Part:
    """What is run and stored in one go. `terms` maps the coefficients to store to their names in the tables."""

    arms: list[Arm]
    terms: Mapping[str, str] = field(default_factory=lambda: {"u1": "u1"})


def shadow_table(design: Study, shadow: str, nuisances: Mapping[str, str]) -> Part:
    """Compare all data, complete cases and both likelihoods under each nuisance model."""

    def likelihoods(method: str) -> dict[str, str]:
        return {
            f"{method}{suffix}": f"{design.regression} | shadow({shadow}) | {nuisance} | method({method})"
            for suffix, nuisance in nuisances.items()
        }

    arms = [
        Arm(replace(design, complete=True), {"all data": design.regression}),
        Arm(design, {"complete case": design.regression, **likelihoods("conditional")}),
        Arm(design, likelihoods("pseudo"), samples=2000),
    ]
    return Part(arms, {term: term for _, term in design.truth})


def bias_corrected(formula: str, data: pd.DataFrame) -> pd.DataFrame:
    """Fit, and correct the estimate by 300 bootstrap replicates."""
    boot = ms.fit(formula, data).bootstrap(300, seed=SEED, workers=1, progress=False)
    return boot.interval().assign(estimate=boot.bias_corrected)


def all_parts() -> Iterator[tuple[str, Part]]:
    """Yield every part with its name."""
    logit = "nuisance(u1 ~ u2)"
    yield "table3", shadow_table(ShadowTable3(), "u2", {"": logit})
    chain = {"": "nuisance(u1 ~ u2 + z) | nuisance(u2 ~ z)", " (cells)": "nuisance(cells)"}
    yield "table4", shadow_table(ShadowTable4(), "z", chain)
    pseudo = f"y ~ u1 + u2 | shadow(u2) | {logit}"
    small = Arm(ShadowTable3(rows=200), {"pseudo": pseudo, "pseudo, corrected": partial(bias_corrected, pseudo)})
    yield "small", Part([small], {term: term for _, term in small.design.truth})

    for rows, columns in ((50, 9), (100, 13), (200, 17), (500, 23), (500, 101)):
        for mechanism in ("M1", "M2", "M3"):
            design = TiltingExperiment(rows=rows, columns=columns, mechanism=mechanism)
            arm = Arm(design, {"et": f"{design.formula} | penalty(scad)"})
            yield f"experiment1-{rows}x{columns}-{mechanism}", Part([arm])

    for rows, columns in ((50, 9), (100, 13), (200, 17), (500, 101)):
        design = TiltingExperiment(rows=rows, columns=columns, family="binomial", correlation=0.0)
        models = {
            "et": f"{design.formula} | penalty(scad)",
            "hard threshold": partial(thresholded, hard),
            "soft threshold": partial(thresholded, soft),
            "complete case": f"{design.regression} | penalty(scad)",
        }
        yield f"experiment2-{rows}x{columns}", Part([Arm(design, models)])

    for rows, factors in ((117, 2), (241, 4), (602, 6)):
        design = FactorExperiment(rows=rows, factors=factors)
        moments = factor_moments(2 * factors, factors, design.noise)
        models = {
            method: partial(ms.fit, f"{design.formula} | penalty(scad) | method({method})", moments=moments)
            for method in ("et", "gmm", "el")
        }
        yield f"experiment3-{rows}x{factors}", Part([Arm(design, models)], {f"b{factors + 1}_1": "loading"})


def measure(name: str, part: Part, samples: int | None, workers: int | None) -> pd.DataFrame:
    """Run one part, and return a row for each figure."""
    records = []
    for arm in part.arms:
        size = samples or arm.samples
        with warnings.catch_warnings(action="ignore", category=ms.ModelspecWarning):  # failures are in the tables
            study = ms.simulate(arm.design, arm.models, samples=size, seed=SEED, workers=workers)
        for table in (study.failures(), study.selection(), study.summary()):
            for row in table.reset_index().to_dict("records"):
                block, term = row.get("block", ""), row.get("term", "")
                if term and (block != "outcome" or term not in part.terms):
                    continue
                key = (name, row["model"], block, part.terms.get(term, ""))
                shown = [figure for figure in TABLES[table_of(name)].measures if figure in row]
                records += [(*key, figure, row[figure], row[f"{figure}_mcse"], size) for figure in shown]
    return pd.DataFrame(records, columns=[*KEYS, "value", "mcse", "samples"]).round(4)


@dataclass(frozen=True)
class Layout:
    """A table's row labels, and its columns as heading -> measure, or heading -> "block measure"."""

    labels: list[str]
    columns: Mapping[str, str]

    @property
    def measures(self) -> list[str]:
        """The measures to store."""
        return list(dict.fromkeys(column.split()[-1] for column in self.columns.values()))


_ACCURACY = {"Bias": "bias", "SD": "sd"}
_BY_TERM = Layout(["term", "model"], {"Reported": "reported", **_ACCURACY, "SE": "se", "Coverage": "coverage"})
_EXACT = {"Failed": "failed", "Exact β": "outcome exact", "Exact γ": "propensity exact"}
TABLES = {
    "table3": _BY_TERM,
    "table4": _BY_TERM,
    "small": _BY_TERM,
    "experiment1": Layout(["design"], _EXACT | _ACCURACY),
    "experiment2": Layout(["design", "model"], _EXACT | _ACCURACY),
    "experiment3": Layout(["design", "model"], _EXACT | _ACCURACY | {"Coverage": "coverage"}),
}


def table_of(part: str) -> str:
    """Name the table that shows this part."""
    return part.partition("-")[0]


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).fillna({"block": "", "term": ""})


def _cell(figure: pd.DataFrame) -> str:
    if figure.empty:
        return ""
    value, error, paper = figure.iloc[0][["value", "mcse", "paper"]]
    ours = "none" if np.isnan(value) else f"{value:.3f}" + (f" ±{error:.3f}" if error > 0 else "")
    return ours if np.isnan(paper) else f"{ours} *({paper:.3f})*"


def render(name: str, figures: pd.DataFrame) -> str:
    """Write one table in Markdown, with the paper's figure in brackets after each of ours."""
    layout, rows = TABLES[name], figures[figures["part"].map(table_of) == name]
    if rows.empty:
        return f"Not run yet: `python examples/studies.py --only '{name}*'`."
    paper = _read(HERE / "paper_figures.csv").rename(columns={"value": "paper"})
    rows = rows.merge(paper, on=KEYS, how="left")
    rows["design"] = rows["part"].str.partition("-")[2].str.replace("x", " × ").str.replace("-", ", ")
    lines = [[*(label.capitalize() for label in layout.labels), "Samples", *layout.columns]]
    lines.append(["---"] * len(lines[0]))
    for _, outer in rows.groupby(layout.labels[0], sort=False):
        for labels, group in outer.groupby(layout.labels, sort=False):
            full = group["block"] + " " + group["measure"]
            cells = [_cell(group[(group["measure"] == key) | (full == key)]) for key in layout.columns.values()]
            lines.append([*labels, str(group["samples"].iloc[0]), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    """Run the parts that the command line asks for."""
    parts = dict(all_parts())
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Parts: {', '.join(parts)}")
    parser.add_argument("--samples", type=int, help="default: 2,000 for pseudo in Tables 3 and 4, otherwise 500")
    parser.add_argument("--only", nargs="*", default=["*"], metavar="PART", help="names or glob patterns")
    parser.add_argument("--workers", type=int, help="processes (default: every core)")
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs", help="the folder that holds studies.md")
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.only if not any(fnmatch(name, pattern) for name in parts)]:
        parser.error(f"nothing matches {', '.join(unknown)}; --help lists the parts")
    store, page = options.docs / "studies.csv", options.docs / "studies.md"

    def stored() -> pd.DataFrame:
        return _read(store) if store.exists() else pd.DataFrame(columns=KEYS)

    for name, part in parts.items():
        if any(fnmatch(name, pattern) for pattern in options.only):
            fresh = measure(name, part, options.samples, options.workers)
            pieces = dict(list(stored().groupby("part"))) | {name: fresh}
            pd.concat([pieces[key] for key in parts if key in pieces]).to_csv(store, index=False)
            print(name, render(table_of(name), fresh), "", sep="\n", flush=True)
    text = re.sub(
        r"<!-- table: (\w+) -->.*?<!-- end -->",
        lambda found: f"<!-- table: {found[1]} -->\n\n{render(found[1], stored())}\n\n<!-- end -->",
        page.read_text("utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
