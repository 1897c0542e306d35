"""Scores and moments of a law without a closed form: by quadrature, or by summing its atoms."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..kernels import is_likely_for_cpu, on_chosen_cases, repeat_while
from ..numerics import Batch
from ..numerics.special import clamp, double_exponential_rule, exp_or_zero, log_add, panel_nodes
from ._density_nodes import density_nodes, nodes_of_rank
from ._panels import Points, bulk_of, centred, reach_of, with_cut
from ._per_case import Pair, huge_per_case

if TYPE_CHECKING:
    from ._family import Family

Integrand = Callable[[Array, Array, Array], list[Array]]
"""Takes the distance from the cut, the probability beyond that point as seen from the cut, and
whether the point lies above the cut. It must be linear in the distance."""

MOST_ATOMS = 1 << 20
_EXTRAPOLATED_NODES = 8


def few_at_a_time(
    formula: Callable[..., Any], family: "Family", *arrays: Batch, known: Any = None
) -> Any:
    """`formula(family, *arrays)`, a few cases at a time to bound the memory.

    With `known`, it runs only where that is negative, and leaves the rest of it.
    """
    ndim = len(family.batch_shape)
    width = max(math.prod(leaf.shape[ndim:]) for leaf in jax.tree.leaves(family))
    batch = jnp.broadcast_shapes(family.batch_shape, *(a.shape for a in arrays))
    family = jax.tree.map(lambda a: jnp.broadcast_to(a, batch + a.shape[ndim:]), family)
    arrays = tuple(jnp.broadcast_to(a, batch) for a in arrays)
    block = (256 if is_likely_for_cpu() else 1 << 16) // width**2
    if known is None:
        return on_chosen_cases(formula, jnp.ones(batch, bool), block, (family, *arrays))
    return on_chosen_cases(formula, known < 0, block // 4, (family, *arrays), known)


@huge_per_case
def crps(family: "Family", outcome: Batch, *known: Batch) -> Batch:
    """`∫ (F(t) - 1{outcome <= t})² dt`, for all cases or for those where `known` is negative."""
    return few_at_a_time(_crps, family, outcome, known=known[0] if known else None)


def _crps(family: "Family", outcome: Batch) -> Batch:
    family, origin, points = centred(family._prepared())
    outcome, (least, greatest) = outcome - origin, family._support()
    cut = jnp.where(jnp.isinf(outcome), points[0], clamp(outcome, least, greatest))
    (inside,) = _over_tails(family, lambda _t, tail, _above: [tail * tail], cut, points)
    return inside + jnp.sign(outcome - cut) * (outcome - cut)


@huge_per_case
def error_and_spread(family: "Family", outcome: Batch) -> Pair:
    origin, shift, spread = few_at_a_time(_moments, family)
    return outcome - origin - shift, spread + jnp.zeros_like(outcome)


def _moments(family: "Family") -> tuple[Batch, Batch, Batch]:
    family, origin, points = centred(family._prepared())
    unit = reach_of(points)
    unit = jnp.where(unit > 0, unit, 1)

    def integrand(distance: Array, tail: Array, is_above: Array) -> list[Array]:
        return [jnp.where(is_above, tail, -tail) / unit, 2 * (distance / unit) * tail / unit]

    first, second = _over_tails(family, integrand, points[0], points)
    variance = jnp.where(second == jnp.inf, second, second - first**2)
    return origin, points[0] + unit * first, unit * jnp.where(variance <= 0, 0, jnp.sqrt(variance))


def _over_tails(family: "Family", integrand: Integrand, cut: Batch, points: Points) -> list[Batch]:
    if family._is_discrete:
        return _over_steps(family, integrand, cut)
    edges, is_above = with_cut(jnp.sort(points, axis=0), cut)
    reach, rule = reach_of(edges.at[0].set(points[0])), double_exponential_rule(cut.dtype)

    def terms_at(position: Array) -> Array:
        x, slope = panel_nodes(edges[:-1], edges[1:], reach, position)
        lower, upper = family._log_tails(x)
        tail = exp_or_zero(jnp.where(is_above, upper, lower))
        terms = jnp.stack(integrand(jnp.where(is_above, x - cut, cut - x), tail, is_above))
        return jnp.where(tail == 0, 0, terms * slope)

    def add(state: tuple[Array, ...], node: Any) -> tuple[tuple[Array, ...], None]:
        total, _, last = state
        terms = terms_at(node.position)
        return (total + node.weight * terms, last, terms), None

    like = jax.eval_shape(lambda: jnp.stack(integrand(edges[1:], edges[1:], is_above)))
    total, *ends = jax.lax.scan(add, (jnp.zeros(like.shape, like.dtype),) * 3, rule)[0]
    is_open = jnp.isinf(edges[:-1]) | jnp.isinf(edges[1:])
    return list((total + jnp.where(is_open, _beyond_the_nodes(total, *ends), 0)).sum(1))


def _beyond_the_nodes(total: Array, before_last: Array, last: Array) -> Array:
    """A heavy tail goes on as the power law of its last two nodes. That may diverge."""
    rule = double_exponential_rule(last.dtype)
    further = double_exponential_rule(last.dtype, _EXTRAPOLATED_NODES)
    rate = jnp.log(last / before_last) / (rule.position[-1] - rule.position[-2])
    steps = zip(further.position - rule.position[-1], further.weight, strict=True)
    rest = last * sum(weight * jnp.exp(rate * distance) for distance, weight in steps)
    rest = jnp.where(rate > -1e-3, jnp.where(last > 0, jnp.inf, -jnp.inf), rest)
    return jnp.where(jnp.abs(last) > jnp.finfo(last.dtype).eps * jnp.abs(total), rest, 0)


def _over_atoms(family: "Family", bulk: Points, add: Callable[..., Any], start: Any) -> Any:
    """`state = add(state, atom, next atom, its log probability)`, from the first to the last."""
    first, last = bulk
    is_hopeless = (last - first > MOST_ATOMS) & (family._next_atom(last) == last + 1)

    def is_open(x: Batch, following: Batch) -> Array:
        return (x < last) & (x < following) & ~is_hopeless  # float32 cannot count past 2^24

    def step(loop: Any) -> Any:
        count, x, following, state = loop
        changed = add(state, x, following, family._log_density(following))
        moved = (following, family._next_atom(following), changed)
        keep = functools.partial(jnp.where, is_open(x, following))
        return count + 1, *jax.tree.map(keep, moved, loop[1:])

    _, x, _, state = repeat_while(
        lambda loop: (loop[0] < MOST_ATOMS) & is_open(*loop[1:3]).any(),
        step,
        (0, first, family._next_atom(first), start),
    )
    return jax.tree.map(lambda leaf: jnp.where(x < last, jnp.nan, leaf), state)


def _over_steps(family: "Family", integrand: Integrand, cut: Batch) -> list[Batch]:
    """`_over_tails` for a cdf that is constant between atoms, where the midpoint rule is exact."""

    def piece(low: Batch, high: Batch, below: Any, above: Any) -> list[Batch]:
        split = clamp(cut, low, high)
        under = integrand(cut - (low + split) / 2, below, jnp.array(False))
        over = integrand((split + high) / 2 - cut, above, jnp.array(True))
        return [a * (split - low) + b * (high - split) for a, b in zip(under, over, strict=True)]

    def add(state: Any, x: Batch, following: Batch, log_mass: Batch) -> Any:
        totals, below, above, _ = state
        totals = jax.tree.map(jnp.add, totals, piece(x, following, below, above))
        mass = exp_or_zero(log_mass)
        return totals, below + mass, above - mass, following

    bulk = bulk_of(family)
    first, (below, above) = bulk[0], map(exp_or_zero, family._log_tails(bulk[0]))
    start = piece(jnp.where(cut < first, cut, first), first, 0.0, 1.0), below, above, first
    totals, *_, last = _over_atoms(family, bulk, add, start)
    return jax.tree.map(jnp.add, totals, piece(last, jnp.where(cut > last, cut, last), 1.0, 0.0))


@huge_per_case
def log_power_integral(family: "Family", gamma: Batch) -> Batch:
    return few_at_a_time(_log_power_integral, family, gamma)


def _log_power_integral(family: "Family", gamma: Batch) -> Batch:
    if family._is_discrete:
        bulk = bulk_of(family)
        first = gamma * family._log_density(bulk[0])
        return _over_atoms(family, bulk, lambda s, _x, _y, own: log_add(s, gamma * own), first)
    weights, log_density = density_nodes(family)
    terms = jnp.where(weights > 0, gamma[..., None] * log_density, -jnp.inf)
    top = jax.lax.stop_gradient(terms.max(-1))
    terms = weights * exp_or_zero(terms - top[..., None])
    total, rule = terms.sum(-1, keepdims=True), double_exponential_rule(terms.dtype)
    # A power of a pole, or of a heavy tail, goes on beyond the first and last nodes of its panel.
    for ranks in (1, 0), (-2, -1):
        outermost = (nodes_of_rank([family], terms, i) / rule.weight[i] for i in ranks)
        total += _beyond_the_nodes(total, *outermost).sum(-1, keepdims=True)
    return top + jnp.log(total[..., 0])
