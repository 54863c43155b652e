"""Time every method, family and feature over a grid of sizes, each in a fresh process, and list the worst first."""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd
from harness.goals import matching
from harness.workloads import WORKLOADS, Input, timed

KEYS = ["workload", "rows", "columns"]


def makes_sense(name, rows, columns):
    """Leave out sizes that no one would ask for."""
    if name == "read-xlsx":
        return rows * columns <= 600_000
    if rows >= 1_000_000:
        return columns <= (30 if name.startswith(("fit-", "read-")) else 3)
    return columns < 100 or rows > 500 or name.startswith(("scad-", "lasso-", "read-"))


def measure(name, options):
    """Yield a record for each size. A size beyond one that timed out is not tried."""
    too_large = []
    for rows, columns in product(sorted(options.rows), sorted(options.columns)):
        if not makes_sense(name, rows, columns) or any(rows >= r and columns >= c for r, c in too_large):
            continue
        timing = timed(name, Input(rows, columns, options.seed), options.timeout)
        if timing.problem == "timed out":
            too_large.append((rows, columns))
        print(f"{name:<30}{rows:>9} x {columns:<4}{timing.seconds:>8.2f} s  {timing.problem}".rstrip(), flush=True)
        yield name, rows, columns, timing.seconds, timing.gigabytes, timing.problem


def main():
    """Run the workloads that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Workloads: {', '.join(WORKLOADS)}")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="NAME", help="names or glob patterns")
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 20_000, 1_000_000])
    parser.add_argument("--columns", nargs="+", type=int, default=[3, 30, 100], help="covariates, at least 3")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each case, preparation included")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--save", type=Path, help="a CSV file that keeps the timings, updated after each case")
    parser.add_argument("--before", type=Path, help="a file saved earlier, to show beside these timings")
    options = parser.parse_args()

    table = pd.DataFrame(columns=[*KEYS, "seconds", "gigabytes", "problem"])
    if options.save and options.save.exists():
        table = pd.read_csv(options.save)
    records = {tuple(row[:3]): tuple(row) for row in table.itertuples(index=False)}
    for name in matching(parser, WORKLOADS, options.only):
        for record in measure(name, options):
            records[record[:3]] = record
            table = pd.DataFrame(records.values(), columns=table.columns)
            if options.save:
                table.to_csv(options.save, index=False)
    if options.before:
        before = pd.read_csv(options.before)[[*KEYS, "seconds"]].rename(columns={"seconds": "before"})
        table = before.merge(table, on=KEYS, how="right")
    worst_first = table.sort_values("seconds", ascending=False, na_position="first")
    print("", worst_first.to_string(index=False, na_rep="", float_format="{:.2f}".format), sep="\n")


if __name__ == "__main__":
    main()
