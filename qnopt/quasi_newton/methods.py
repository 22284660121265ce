"""The named methods, each a combination of parts."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

from qnopt.objective.scales import MOST_DENSE
from qnopt.quasi_newton import secants, updates

# With no method named, the most variables whose matrix is kept whole. See docs/subspace.md.
LARGEST_DENSE = 2000


@dataclass(frozen=True)
class Method:
    """A quasi-Newton variant. Pass your own as `method=`."""

    name: str
    secant: secants.SecantRule = secants.plain
    update: updates.UpdateRule = updates.bfgs
    scaled_start: bool = False  # Fit the first matrix to the problem, in place of H = I.
    limited: bool = False  # Keep a budget of vectors in place of the whole matrix.
    adaptive_restart: bool = False  # Start H afresh where it has gone stale.
    uses_quadratics: bool = False  # Conjugate pairs and null steps, where f is near a quadratic.

    @property
    def keeps_pairs(self) -> bool:
        """Limited BFGS keeps the latest pairs. Other limited methods keep a subspace."""
        return self.limited and self.update is updates.bfgs

    def uses_quadratics_with(self, n: int) -> bool:
        """Pairs are kept only for few variables. Networks, which have many, gain nothing by it."""
        return self.uses_quadratics and n <= MOST_DENSE

    def line_search(self, n: int) -> str:
        """The default. A conjugate pair makes up for a step that went past the line's minimum."""
        return "wolfe" if self.uses_quadratics_with(n) else "strong-wolfe"


_DEFAULT = Method(
    "ssbroyden-cubic",
    secants.cubic,
    updates.ssbroyden,
    scaled_start=True,
    adaptive_restart=True,
    uses_quadratics=True,
)

METHODS = {
    method.name: method
    for method in (
        Method("ssbroyden", update=updates.ssbroyden, scaled_start=True),
        _DEFAULT,
        replace(_DEFAULT, name="l-ssbroyden", limited=True),
        Method("ssbfgs", update=updates.ssbfgs, scaled_start=True),
        Method("bfgs"),
        Method("mbfgs-y", secant=secants.modified_y),
        Method("mbfgs-g", secant=secants.modified_g),
        Method("mbfgs-gnext", secant=secants.modified_gnext),
        Method("l-bfgs", scaled_start=True, limited=True, uses_quadratics=True),
    )
}


def choose_method(method: str | Method | None, n: int) -> Method:
    if method is None:
        return METHODS["ssbroyden-cubic" if n <= LARGEST_DENSE else "l-ssbroyden"]
    if isinstance(method, Method):
        return method
    name = str(method).lower()
    if name == "l-bfgs-b":
        name = "l-bfgs"
    if name in METHODS:
        return METHODS[name]
    nearest = get_close_matches(name, METHODS, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else "Use scipy.optimize.minimize for it."
    raise ValueError(
        f"Unknown method {method!r}. {advice} qnopt's methods are {', '.join(METHODS)}."
    )
