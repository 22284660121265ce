"""From a vector of parameters to the value of any name at any points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from problems import taylor
from problems.arrays import Array
from problems.compiler import Trace
from problems.network.perceptron import Network
from problems.network.trial import Trial
from problems.statement.conditions import Term
from problems.statement.names import Names
from problems.taylor import Jet, Order


@dataclass(frozen=True)
class Model:
    """A network, perhaps inside a trial solution. Unknown coefficients follow its parameters."""

    names: Names
    network: Network
    trial: Trial | None

    def orders(self, needs: Sequence[str]) -> tuple[Order, ...]:
        """The network's derivatives that go into these names."""
        asked = [found[1] for found in map(self.names.derivative, needs) if found]
        return taylor.closure([(0,) * len(self.names.coordinates), *asked])

    def values(self, x: Any, points: Array, needs: Sequence[str]) -> Mapping[str, Any]:
        """The names' values. Autograd can differentiate them in x."""
        orders, size = self.orders(needs), self.network.size
        outputs = self.network.derivatives(x[:size], points, orders)
        jets = [dict(zip(orders, output, strict=True)) for output in outputs]
        return self.assemble(jets, x[size:], points, needs)

    def trace(self, term: Term, points: Array) -> Trace:
        """The term's misfits at the points, in the form that the compiler takes."""

        def misfits(outputs: Sequence[Jet], unknowns: Sequence[Any]) -> Sequence[Any]:
            return term.misfits(self.assemble(outputs, unknowns, points, term.needs))

        counts = self.names.output_count, len(self.names.unknowns)
        return Trace(misfits, points, self.orders(term.needs), *counts)

    def assemble(
        self, outputs: Sequence[Jet], unknowns: Any, points: Array, needs: Sequence[str]
    ) -> Mapping[str, Any]:
        """The names' values from the network's, which may be arrays or nodes of a graph."""
        values = dict(zip(self.names.coordinates, points.T.copy(), strict=True))
        values.update(zip(self.names.unknowns, unknowns, strict=True))
        trial = self.trial and self.trial.jets(points, self.orders(needs))

        def part(output: int, order: Order) -> Any:
            if not trial:
                return outputs[output][order]
            offset, factor = trial[output]
            return offset[order] + taylor.product(factor, outputs[output], order)

        for name in needs:
            if found := self.names.derivative(name):
                real, *imaginary = (part(i, found[1]) for i in self.names.outputs[found[0]])
                values[name] = real + 1j * imaginary[0] if imaginary else real
        return values
