"""The families, links, penalties and methods that a formula may name: ours, and those that a user passes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from modelspec.errors import UsageError
from modelspec.graphs.families import FAMILIES, Family
from modelspec.graphs.links import LINKS, TRANSFORMS, Link
from modelspec.graphs.moments import Moments
from modelspec.graphs.penalties import PENALTIES, Penalty


@dataclass(frozen=True)
class Method:
    """A method of estimation. `build(design, registry)` returns its `Estimator`, bound to that design's data.

    `clauses` are those that it reads beyond the ones that every method does, such as "propensity". `checks` names the
    diagnostics that apply to it.
    """

    name: str
    build: Callable[[Any, Registry], Any]
    clauses: tuple[str, ...] = ("propensity",)
    checks: tuple[str, ...] = ()


Extension = Family | Link | Penalty | Method


@dataclass(frozen=True)
class Registry:
    """Definitions by name, and the user's own moment conditions if there are any."""

    families: Mapping[str, Family]
    links: Mapping[str, Link]
    penalties: Mapping[str, Penalty]
    methods: Mapping[str, Method]
    moments: Moments | None = None

    @staticmethod
    def extended(extensions: Iterable[Extension] = (), moments: Moments | None = None) -> Registry:
        """The built-in families, links and penalties, and these definitions."""
        definitions = [*FAMILIES, *LINKS, *PENALTIES, *extensions]
        for definition in definitions:
            if not isinstance(definition, Extension):
                raise UsageError(f"An extension must be a Family, a Link, a Penalty or a Method, not {definition!r}.")
        if moments is not None and not isinstance(moments, Moments):
            raise UsageError(f"moments must be a modelspec.Moments, not {moments!r}.")
        kinds: list[dict[str, Any]] = [
            {each.name: each for each in definitions if isinstance(each, kind)}
            for kind in (Family, Link, Penalty, Method)
        ]
        registry = Registry(kinds[0], kinds[1], kinds[2], kinds[3], moments)
        for family in registry.families.values():
            if not family.links or not set(family.links) <= set(registry.links):
                known = ", ".join(registry.links)
                raise UsageError(f"The family {family.name} needs links from among {known}, or a Link of your own.")
            if family.support == "ordinal" and family not in FAMILIES:
                raise UsageError(f"The family {family.name} cannot be ordinal. Use family(ordinal) with your own Link.")
            if not set(family.parameters.values()) <= set(TRANSFORMS):
                raise UsageError(f"The family {family.name} needs transforms from among {', '.join(TRANSFORMS)}.")
        return registry

    def build(self, design: Any) -> Any:
        """The estimator of a design's method."""
        return self.methods[design.spec.method].build(design, self)

    def links_of(self, family: Family) -> tuple[str, ...]:
        """The family's own links, and then every link that the user defined."""
        added = (name for name, link in self.links.items() if link not in LINKS)
        return tuple(dict.fromkeys([*family.links, *added]))
