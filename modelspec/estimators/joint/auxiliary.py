"""The auxiliary model: the likelihood of the outcome together with a proxy of it."""

from modelspec.backends.arrays import Array
from modelspec.design import Design
from modelspec.estimators.joint.likelihood import Joint
from modelspec.graphs.registry import Registry
from modelspec.submodels.regression import Glm


class Auxiliary(Joint):
    """The likelihood of the outcome and of a proxy that is always observed."""

    def __init__(self, design: Design, registry: Registry) -> None:
        super().__init__(design, registry)
        name, proxy = self.name, self.second.model.response.label
        self.likelihood = f"observed outcomes and {proxy}"
        self.assumption = (
            f"Whether {name} is observed may depend on {proxy} and on the covariates, but given those it does not "
            f"depend on {name} itself; and {proxy} follows the auxiliary model."
        )

    def _second(self) -> tuple[Glm, Array, Array]:
        model = self.design.spec.auxiliary
        assert model is not None
        proxy = Glm(self.design, model, self.registry, self.outcome.rows, block="auxiliary")
        return proxy, proxy.neutral, proxy.safe_start

    def protected(self) -> frozenset[tuple[str, str]]:
        """Without the outcome, the proxy's model says nothing about it."""
        return frozenset(("auxiliary", t.label) for t in self.second.model.terms.terms if t.columns == {self.name})
