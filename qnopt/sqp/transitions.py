"""How a state follows from the one before."""

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.state import Counts
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.sqp import curvature
from qnopt.sqp.optimality import Optimality
from qnopt.sqp.problem import Problem
from qnopt.sqp.search import Plan, Trial
from qnopt.sqp.state import LastStep, Progress, Ranges, SqpState

_CRAWL = 1e-3  # A step length that says the subproblem is no model of the problem.
_REACH_GROWTH = 10


def first_state(problem: Problem, point: Point, scales: Scales, store: InverseHessian) -> SqpState:
    x, c = point.x, problem.constraints.values(point.x)
    J = problem.constraints.jacobian(x, c, None, is_central=False)
    g, units = np.zeros(len(x)), np.ones(len(x))
    if not problem.what_is_not_finite(point, c, J):
        g = point.g * problem.movable
        units = curvature.first_units(x, g, J)
    ranges = Ranges(x, units, np.zeros(len(x)), np.abs(g), point.f, point.f, norm(g * units))
    diagonal, previous = curvature.first_diagonal(g, units), np.append(point.f, c)
    state = SqpState(
        point,
        c,
        J,
        problem.constraints.limits,
        np.zeros(len(c)),
        store,
        diagonal,
        False,
        previous,
        scales,
        ranges,
    )
    return state._replace(counts=_counted(problem, state.counts))


def moved(
    problem: Problem, state: SqpState, point: Point, c: Vector, multipliers: Vector
) -> SqpState | None:
    """The same H one iteration later, unless a derivative is not finite there."""
    point, J, scales = problem.derivatives(point, c, (state.point, state.J, state.scales))
    if not (point.finite and np.isfinite(J).all()):
        return None
    x, r, ranges = point.x, point.g - multipliers @ J, state.ranges
    ranges = ranges._replace(
        travelled=np.maximum(ranges.travelled, np.abs(x - ranges.start)),
        forces=np.maximum(ranges.forces, np.maximum(np.abs(point.g), np.abs(r))),
        lowest=min(ranges.lowest, point.f),
        highest=max(ranges.highest, point.f),
    )
    return state._replace(
        point=point,
        c=c,
        J=J,
        multipliers=multipliers,
        previous=np.append(state.point.f, state.c),
        scales=scales,
        ranges=ranges,
        last_step=LastStep(1.0, gradient_norm=norm(r * problem.box.free(x, r))),
        counts=_counted(problem, state.counts)._replace(nit=state.nit + 1),
    )


def advanced(
    problem: Problem, old: SqpState, here: Optimality, plan: Plan, trial: Trial
) -> SqpState | None:
    """After an accepted step, with what it has shown of the curvature."""
    if (new := moved(problem, old, trial.point, trial.c, plan.solution.multipliers)) is None:
        return None
    s = new.point.x - old.point.x
    y = (new.point.g - old.point.g - new.multipliers @ (new.J - old.J)) * problem.movable
    secant = np.array([s, y])
    if (free := plan.solution.free) is not None:
        s, y = s * free, y * free
    updated = curvature.updated(old.inverse_hessian, old.diagonal, old.is_initial, s, y, trial.Bs)
    store, diagonal = updated or (old.inverse_hessian, old.diagonal)
    reach = _REACH_GROWTH * old.last_step.reach if trial.is_first and trial.length < 1 else 1.0

    idle, least_violation = old.progress.idle, old.progress.least_violation
    is_crawling = trial.length < _CRAWL and not trial.is_first
    if not here.is_feasible and here.violation < least_violation / 2:
        idle, least_violation = 0, here.violation
    elif trial.is_noise or is_crawling or plan.program.softness is not None:
        idle += 1
    return new._replace(
        inverse_hessian=store,
        diagonal=diagonal,
        is_initial=old.is_initial and not updated,
        last_step=LastStep(trial.length, reach, secant, new.last_step.gradient_norm),
        progress=Progress(idle, least_violation, is_rough=old.progress.is_rough),
        counts=new.counts if updated else new.counts._replace(skipped=new.counts.skipped + 1),
    )


def restarted(problem: Problem, state: SqpState) -> SqpState:
    sizes = np.maximum(np.abs(state.point.x), state.ranges.units)
    diagonal = curvature.first_diagonal(state.point.g * problem.movable, sizes)
    return state._replace(
        inverse_hessian=state.inverse_hessian.restarted(diagonal),
        diagonal=diagonal,
        is_initial=True,
        previous=np.append(state.point.f, state.c),
        progress=Progress(is_rough=state.progress.is_rough),
        counts=state.counts._replace(restarts=state.counts.restarts + 1),
    )


def refined(problem: Problem, state: SqpState) -> SqpState:
    """With central differences. Forward ones decide nothing: they serve only on the way."""
    point, J, scales = problem.refined(state.c, (state.point, state.J, state.scales))
    if not problem.what_is_not_finite(point, state.c, J):
        state = state._replace(point=point, J=J)
    progress = state.progress._replace(idle=0, owes_step=True)
    return state._replace(scales=scales, progress=progress, counts=_counted(problem, state.counts))


def _counted(problem: Problem, counts: Counts) -> Counts:
    budget = problem.objective.budget
    return counts._replace(nfev=budget.nfev, njev=budget.njev)
