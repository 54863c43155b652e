"""The families, links and penalties that a formula may name: ours, and those a user passes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from modelspec.errors import UsageError
from modelspec.graphs.families import FAMILIES, Family
from modelspec.graphs.links import LINKS, Link
from modelspec.graphs.penalties import PENALTIES, Penalty

Extension: TypeAlias = Family | Link | Penalty


@dataclass(frozen=True)
class Registry:
    """Definitions by name."""

    families: Mapping[str, Family]
    links: Mapping[str, Link]
    penalties: Mapping[str, Penalty]

    @staticmethod
    def extended(extensions: Iterable[Extension] = ()) -> "Registry":
        """The built-in definitions and these."""
        definitions = [*FAMILIES, *LINKS, *PENALTIES, *extensions]
        for definition in definitions:
            if not isinstance(definition, Extension):
                raise UsageError(f"An extension must be a Family, a Link or a Penalty, not {definition!r}.")
        registry = Registry(
            {each.name: each for each in definitions if isinstance(each, Family)},
            {each.name: each for each in definitions if isinstance(each, Link)},
            {each.name: each for each in definitions if isinstance(each, Penalty)},
        )
        for family in registry.families.values():
            if not family.links or not set(family.links) <= set(registry.links):
                known = ", ".join(registry.links)
                raise UsageError(f"The family {family.name} needs links from among {known}, or a Link of your own.")
        return registry

    def links_of(self, family: Family) -> tuple[str, ...]:
        """The family's own links, and then every link that the user defined."""
        added = (name for name, link in self.links.items() if link not in LINKS)
        return tuple(dict.fromkeys([*family.links, *added]))
