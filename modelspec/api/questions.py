"""What may be asked of a fit beyond its coefficients, alike from `compare`, a model file and the command line."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from modelspec.errors import UsageError, require_choice, require_flag, require_list, require_names
from modelspec.inference.covariance import KINDS
from modelspec.inference.distributions import check_level
from modelspec.inference.effects.scales import EFFECT_KINDS


@dataclass(frozen=True)
class Effect:
    """The arguments of `Fit.effect`."""

    column: str
    kind: str = "difference"
    values: tuple[float | str, ...] | None = None
    by: str | None = None


@dataclass(frozen=True)
class Curve:
    """The arguments of `Fit.sensitivity`."""

    term: str | None = None
    values: tuple[float, ...] | None = None
    mean: bool = False
    effect: str | None = None
    kind: str = "difference"
    contrast: Any = None
    null: float | None = None


@dataclass(frozen=True)
class Tipping:
    """The arguments of `Fit.tipping`."""

    term: str
    by: str | None = None
    shifts: Any = None


@dataclass(frozen=True)
class Questions:
    """What to work out for every model. Means, quantiles and effects are also given within each level of `by`."""

    effects: tuple[Effect, ...] = ()
    mean: bool = False
    quantiles: tuple[float, ...] = ()
    adjusted_means: tuple[str, ...] = ()
    by: str | None = None
    tests: tuple[str, ...] = ()
    confidence_sets: tuple[str, ...] = ()
    sensitivity: tuple[Curve, ...] = ()
    tipping: tuple[Tipping, ...] = ()
    profiles: tuple[str, ...] = ()
    level: float = 0.95
    vcov: str | None = None

    @property
    def groups(self) -> list[str]:
        """The columns that define subgroups, which the formula need not hold."""
        named = [self.by, *(each.by for each in self.effects), *(each.by for each in self.tipping)]
        return sorted({by for by in named if by is not None})

    @staticmethod
    def of(**given: Any) -> Questions:
        """From arguments named as the fields are, checked. None stands for the default, and one item for a list."""
        readers: dict[str, Callable[[Any, str], Any]] = {
            "effects": lambda items, name: _entries(Effect, items, name, '{"column": "x", "kind": "ratio"}'),
            "sensitivity": lambda items, name: _entries(Curve, items, name, '{"term": "x", "values": [-1, 0, 1]}'),
            "tipping": lambda items, name: _entries(Tipping, items, name, '{"term": "arm", "by": "arm"}'),
            "mean": require_flag,
            "quantiles": _shares,
            **dict.fromkeys(("adjusted_means", "tests", "confidence_sets", "profiles"), _names),
        }
        check_level(given["level"])
        read = {name: value for name, value in given.items() if value is not None}
        read |= {name: reader(read[name], name) for name, reader in readers.items() if name in read}
        questions = Questions(**read)
        if questions.vcov is not None:
            require_choice(questions.vcov, "vcov", KINDS)
        if questions.by is not None:
            _require_column(questions.by, "by")
            if not (questions.mean or questions.quantiles or questions.effects or questions.adjusted_means):
                raise UsageError("by divides means, quantiles and effects into subgroups. Ask for one of them too.")
        return questions


def _require_column(value: Any, name: str) -> None:
    if not isinstance(value, str):
        raise UsageError(f"{name} must be one name, not {value!r}.")


def _names(items: Any, name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(require_names(items, name)))


def _shares(items: Any, name: str) -> tuple[float, ...]:
    shares = require_list(items, name)
    if not all(isinstance(share, Real) and 0 < float(share) < 1 for share in shares):
        raise UsageError(f"{name} must be numbers between 0 and 1, such as [0.25, 0.5].")
    return tuple(dict.fromkeys(map(float, shares)))


def _entries[Entry: (Effect, Curve, Tipping)](
    kind: type[Entry], items: Any, name: str, example: str
) -> tuple[Entry, ...]:
    """Each item is a name, or a mapping of the record's fields."""
    entries, fields = [], [field.name for field in dataclasses.fields(kind)]
    for item in require_list(items, name):
        options: Any = {fields[0]: item} if isinstance(item, str) else item
        if not isinstance(options, Mapping) or not set(options) <= set(fields):
            raise UsageError(f"Each of {name} is a name, or like {example}; not {item!r}.")
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        targets = [key for key in ("column", "term", "mean", "effect") if given.get(key, False) is not False]
        if len(targets) != 1:
            raise UsageError(f"Each of {name} needs one thing to ask about, as in {example}; not {item!r}.")
        for key in given.keys() & {"column", "term", "effect", "by"}:
            _require_column(given[key], f"In {name}, {key}")
        require_choice(given.get("kind", "difference"), "An effect's kind", EFFECT_KINDS)
        if "values" in given:
            given["values"] = tuple(require_list(given["values"], f"In {name}, values"))
        entries.append(kind(**given))
    return tuple(entries)
