"""Fit random models for a while, and print each kind of fault once, with the seed that repeats it."""

import argparse
import sys
import time
import traceback
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

from properties.random_models import awkward_model, check_awkward, check_well_posed

SLOW = 10.0  # seconds, for one seed


def main():
    """Exit with 1 if a well-posed model was refused or wrong, or an awkward one gave an unsound fit or a raw error."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1000, help="the first one")
    parser.add_argument("--well-posed", action="store_true", help="check answers, not awkward data")
    options = parser.parse_args()
    faults, fits, end = set(), 0, time.monotonic() + options.seconds
    for seed in count(options.seed):
        began = time.process_time()
        name = f"seed {seed}" if options.well_posed else f"seed {seed}: {awkward_model(seed)[0]}"
        try:
            fits += (check_well_posed if options.well_posed else check_awkward)(seed)
        except Exception as error:  # noqa: BLE001 - any other exception is what is being looked for
            last = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename
            ]
            if (place := (last[-1].filename, last[-1].lineno)) not in faults:
                faults.add(place)
                print(name, *traceback.format_list(last[-3:]), repr(error), sep="\n")
        if (seconds := time.process_time() - began) > SLOW:
            print(f"{name} took {seconds:.0f} s", flush=True)
        if time.monotonic() > end:
            break
    print(f"{seed - options.seed + 1} models, {fits} fits, {len(faults)} kinds of fault")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
