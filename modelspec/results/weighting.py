"""The table of the fitted response probability by value or tenth of the outcome."""

from collections.abc import Iterator

from modelspec.results.estimates import Estimates
from modelspec.results.supplements import Supplement, Supplemented


class Responding(Estimates, Supplemented):
    """The part of a fit that shows who responds. The summary prints it only where the outcome itself has an effect."""

    def _supplements(self, level: float) -> Iterator[Supplement]:
        yield from super()._supplements(level)
        if (weighting := self._estimate.weighting) is None or weighting.by_outcome is None:
            return
        note = (
            f"Each row is a value, or else a tenth, of the observed {self.response}. Its chance is the number observed "
            "over the number that they stand for, and its share is that of everyone."
        )
        title, shown = f"Chance of responding, by {self.response}", not self.model.design.spec.ignorable
        yield Supplement("responding", title, weighting.by_outcome.copy(), (note,), shown)
