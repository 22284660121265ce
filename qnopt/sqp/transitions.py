"""How a state follows from the one before."""

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.lengths import measure_lengths
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.first_matrix import squared
from qnopt.quasi_newton.state import Counts
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.sqp import curvature
from qnopt.sqp.optimality import Optimality
from qnopt.sqp.problem import Problem, all_finite
from qnopt.sqp.search import Plan, Trial
from qnopt.sqp.state import LastStep, Progress, Ranges, SqpState

_CRAWL = 3e-3  # A step length, after three cuts, that says the subproblem is a poor model.
_REACH_GROWTH = 10
_NOISY = 1e-12  # A relative noise that leaves forward differences four digits.


def first_state(problem: Problem, point: Point, scales: Scales, store: InverseHessian) -> SqpState:
    x, f, c = point.x, point.f, problem.constraints.values(point.x)
    J = problem.constraints.jacobian(x, c, None)
    g, units = np.zeros(len(x)), np.ones(len(x))
    if not problem.what_is_not_finite(point, c, J):
        g = point.g * problem.movable
        units = curvature.first_units(x, g, J)
    ranges = Ranges(x, units, np.zeros(len(x)), np.abs(g), f, f, g, norm(g * units))
    rows = c, J, problem.constraints.limits, np.zeros(len(c))
    diagonal, counts = curvature.first_diagonal(g, units), _counted(problem, Counts())
    return SqpState(point, *rows, store, diagonal, False, f, c, scales, ranges, counts=counts)


def moved(
    problem: Problem, old: SqpState, point: Point, c: Vector, multipliers: Vector
) -> SqpState | None:
    """The same H one iteration later, unless a derivative is not finite there."""
    point, J, scales = problem.derivatives(point, c, old)
    if not (point.finite and all_finite(J)):
        return None
    (x, f, g, _), (start, units, travelled, forces, lowest, highest, g0, slope) = point, old.ranges
    r = g - multipliers.dot(J)
    travelled = np.maximum(travelled, np.abs(x - start))
    forces = np.maximum(forces, np.maximum(np.abs(g), np.abs(r)))
    y = (r - old.point.g + multipliers.dot(old.J)) * problem.movable
    return old._replace(
        point=point,
        c=c,
        J=J,
        multipliers=multipliers,
        previous_f=old.point.f,
        previous_c=old.c,
        scales=scales,
        ranges=Ranges(start, units, travelled, forces, min(lowest, f), max(highest, f), g0, slope),
        last_step=LastStep(x - old.point.x, y, norm(r * problem.box.free(x, r))),
        counts=_counted(problem, old.counts, iterations=1),
    )


def advanced(
    problem: Problem, old: SqpState, here: Optimality, plan: Plan, trial: Trial
) -> SqpState | None:
    """After an accepted step, with what it has shown of the curvature."""
    if (new := moved(problem, old, trial.point, trial.c, plan.solution.multipliers)) is None:
        return None
    s, y, gradient_norm, *_ = new.last_step
    reach = _REACH_GROWTH * old.last_step.reach if trial.is_first and trial.length < 1 else 1.0
    step = LastStep(s, y, gradient_norm, trial.length, reach)
    if (free := plan.solution.free) is not None:
        s, y = s * free, y * free
    updated = curvature.updated(old.inverse_hessian, old.diagonal, old.is_initial, s, y, trial.Bs)
    store, diagonal = updated or (old.inverse_hessian, old.diagonal)

    idle, least_violation, _, is_rough = old.progress
    is_crawling = trial.length < _CRAWL and not trial.is_first
    if not here.is_feasible and here.violation < least_violation / 2:
        idle, least_violation = 0, here.violation
    elif trial.is_noise or is_crawling or plan.program.softness is not None:
        idle += 1
    return new._replace(
        inverse_hessian=store,
        diagonal=diagonal,
        is_initial=old.is_initial and not updated,
        last_step=step,
        progress=Progress(idle, least_violation, False, is_rough),
        counts=new.counts if updated else new.counts._replace(skipped=new.counts.skipped + 1),
    )


def restarted(problem: Problem, state: SqpState) -> SqpState:
    sizes = np.maximum(np.abs(state.point.x), state.ranges.units)
    diagonal = curvature.first_diagonal(state.point.g * problem.movable, sizes)
    return state._replace(
        inverse_hessian=state.inverse_hessian.restarted(diagonal),
        diagonal=diagonal,
        is_initial=True,
        previous_f=state.point.f,
        previous_c=state.c,
        progress=Progress(is_rough=state.progress.is_rough),
        counts=state.counts._replace(restarts=state.counts.restarts + 1),
    )


def with_measured_lengths(problem: Problem, state: SqpState, here: Optimality) -> SqpState:
    """Restarted with a diagonal that takes no variable beyond the loss's own Newton step."""
    point, state = state.point, restarted(problem, state)
    around = Neighbourhood(
        problem.objective, point, point.g, problem.box, Scales(point.x - here.sizes)
    )
    lengths = (
        measure_lengths(around, problem.movable, here.sizes) if problem.movable.any() else None
    )
    diagonal = state.diagonal if lengths is None else np.minimum(state.diagonal, squared(lengths))
    store, counts = state.inverse_hessian.restarted(diagonal), _counted(problem, state.counts)
    return state._replace(inverse_hessian=store, diagonal=diagonal, counts=counts)


def without_past(problem: Problem, state: SqpState, here: Optimality) -> SqpState:
    """Restarted, and with nothing that was learnt of the loss's size."""
    x, f, g = state.point.x, state.point.f, state.point.g * problem.movable
    slope = norm(g * here.sizes)
    ranges = state.ranges._replace(forces=np.abs(g), lowest=f, highest=f, first_slope=slope)
    problem.objective.adopt(scales := Scales(x))
    state = state._replace(multipliers=0 * state.c, ranges=ranges, last_step=LastStep())
    return restarted(problem, state._replace(scales=scales))


def refined(problem: Problem, state: SqpState, here: Optimality, has_failed: bool) -> SqpState:
    """With central differences. Forward ones decide nothing, and noise may be why they failed."""
    state = problem.refined(state, here.weights, may_be_rough=has_failed)
    if max(state.c_noise, state.scales.noise / here.terms) > _NOISY:  # H has learnt the noise.
        state = restarted(problem, state)
    progress = state.progress._replace(idle=0, owes_step=True)
    return state._replace(progress=progress, counts=_counted(problem, state.counts))


def _counted(problem: Problem, counts: Counts, iterations: int = 0) -> Counts:
    budget = problem.objective.budget
    return Counts(counts.nit + iterations, budget.nfev, budget.njev, *counts[3:])
