"""Fuzz the model-file reader: every text must give a model file or a ModelspecError, within a time and memory cap.

Usage: python benchmarks/fuzz/model_file.py [SECONDS] [SEED]. Needs Linux, for the caps.
"""

import random
import re
import resource
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from modelspec.errors import ModelspecError
from modelspec.study.model_file import MOST_CHARACTERS, parse_model_file

SECONDS_EACH = 5
EXTRA_MEMORY = 500 * 2**20
PIECES = [
    *"[]{}=.,\"'\\#\n\t ~|()`-+:\x00\ufeff\u201c\u2028",
    *['"""', "'''", "[[", "]]", "\\\n", "\\u", "a.", "1e999", "nan", "inf", "true", "1979-05-27", "9" * 30, "0x"],
    *["\n[models]\n", "\n[data]\n", "\n[[effects]]\n", "\n[[models]]\n", "\n[bootstrap.seed]\n", "\n[effects.kind]\n"],
]
KEYS = ["base", "effects", "sensitivity", "profiles", "level", "data", "models", "values", "term", "column", "missing"]
KEYS += ["seed", "path", "title", "reference", "data.sheet", "bootstrap", '""', "x.y"]
VALUES = ["1", "-1.5", "nan", '""', '"y ~ x"', "true", "[]", "{}", "[[]]", "[{}]", "[1, 'a']", "07:32:00", "{ a = {} }"]
VALUES += ["[{ column = 1 }]", '[{ term = "a", values = [nan, {}] }]', '[{ column = "a", values = [[], 1] }]']


def mutate(text: str, rng: random.Random) -> str:
    """One random edit: of a character, a line, a value, or a long run of one piece."""
    at, lines = rng.randrange(len(text) + 1), text.split("\n")
    line = rng.randrange(len(lines))
    match rng.choices(range(6), [4, 2, 4, 4, 2, 0.5])[0]:
        case 0:
            return text[:at] + rng.choice(PIECES) + text[at:]
        case 1:
            return text[:at] + text[at + rng.randrange(1, 20) :]
        case 2:
            lines.insert(line, f"{rng.choice(KEYS)} = {rng.choice(VALUES)}")
        case 3:
            lines[line] = re.sub("=.*", f"= {rng.choice(VALUES)}", lines[line])
        case 4:
            lines.insert(rng.randrange(len(lines)), lines.pop(line))
        case _:
            run = "".join(rng.choices(PIECES, k=rng.randint(1, 2))) * rng.choice([20, 2000, 100_000])
            return text[:at] + run[: MOST_CHARACTERS - len(text)] + text[at:]
    return "\n".join(lines)


def _too_slow(*_: object) -> None:
    raise TimeoutError


def main(seconds: float = 30, seed: float = 0) -> int:
    """Print the tally and each kind of fault once. Returns the exit code."""
    rng = random.Random(seed)  # noqa: S311
    samples = [path.read_text("utf-8") for path in sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))]
    parse_model_file("fuzz.toml", samples[0])  # the cap is on what parsing takes, not on the imports
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + EXTRA_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    signal.signal(signal.SIGALRM, _too_slow)
    tally: Counter[str] = Counter()
    slowest, end = 0.0, time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            text = mutate(text, rng)
        signal.alarm(SECONDS_EACH)
        try:
            parse_model_file("fuzz.toml", text)
            outcome = "read"
        except ModelspecError:
            outcome = "refused"
        except Exception as error:  # noqa: BLE001 - anything else is the fault that we look for
            outcome = type(error).__name__
            if outcome not in tally:
                print(f"{error!r} on {text[:3000]!r}")
        signal.alarm(0)
        tally[outcome] += 1
        slowest = max(slowest, time.monotonic() - began)
    print(f"{dict(tally)}; slowest {slowest:.2f} s")
    return int(bool(set(tally) - {"read", "refused"}))


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
