"""The search for a forecast that beats the truth."""

from collections.abc import Callable

import numpy as np

from . import _simplex
from ._probe import UNDERFLOW, Numbers, Probe, Scored, gain_and_noise

Objective = Callable[[Scored, Scored], Numbers]

_CLIMBERS, _MOVES, _ROUNDS = 16, 8, 24
_STEPS = 4.0 ** np.arange(1, -11, -1)


def find_violation(probe: Probe, rng: np.random.Generator) -> tuple[Scored, Scored] | None:
    """A truth and a forecast that gains more on it than rounding can explain."""
    n = probe.n
    bank = probe.score(
        np.concatenate([_simplex.anywhere(rng, 640, n), _simplex.interior(rng, 384, n)])
    )
    chosen = rng.permutation(len(bank.probs))[: max(96, 4096 // n)]
    rays = probe.score(_simplex.rays(max(100, 1024 // n), n))
    found = [(each, _best_in_bank(each)) for each in [bank, *map(rays.pick, range(n))]]
    found.append(_best_nearby(probe, bank.pick(chosen)))
    pair = tuple(_joined(list(side)) for side in zip(*found, strict=True))
    if not (_clear_gain(*pair) > 0).any():
        pair = _climb(probe, rng, pair, _relative_gain)
    if not (_clear_gain(*pair) > 0).any():
        return None
    truth, forecast = _climb(probe, rng, pair, _clear_gain)
    best = _clear_gain(truth, forecast).argmax()
    return truth.pick(best), forecast.pick(best)


def _clear_gain(truth: Scored, forecast: Scored) -> Numbers:
    gain, noise = gain_and_noise(truth, forecast)
    # An infinite gain ranks last among gains: a finite one tells the user more.
    return np.nan_to_num(gain - noise, nan=-np.inf, posinf=UNDERFLOW)


def _relative_gain(truth: Scored, forecast: Scored) -> Numbers:
    """Near -1/2 for a proper loss at any distance, so a climb does not just merge the two."""
    gain, noise = gain_and_noise(truth, forecast)
    changes = np.abs((truth.probs - forecast.probs) * (truth.losses - forecast.losses))
    relative = (gain - noise) / (np.nansum(changes, axis=-1) + noise)
    return np.where(np.isnan(relative), -np.inf, relative)


def _best_in_bank(bank: Scored) -> Scored:
    """For each truth, the other point with the least expected loss."""
    worst = np.nan_to_num(bank.losses + bank.noise, nan=1e300, posinf=1e300, neginf=-1e300)
    risks = bank.probs @ worst.T
    risks[:, np.isnan(bank.losses).any(-1)] = np.inf
    labels = bank.probs @ np.sqrt(np.arange(2, 2 + bank.probs.shape[-1]))  # to spot repeats
    risks[labels[:, None] == labels] = np.inf
    return bank.pick(risks.argmin(-1))


def _best_nearby(probe: Probe, truth: Scored) -> tuple[Scored, Scored]:
    """Line searches from each truth: downhill, along the least curvature, and off its face."""
    q, shape = truth.probs, probe.shape(truth.probs)
    directions = np.stack([shape.downhill, shape.newton, shape.flattest, -shape.flattest])
    steps = _STEPS[:, None, None]
    tried = [*_simplex.tilted(q, steps * directions[:, None]), _simplex.exact(q + steps**2 / 16)]
    forecasts = probe.score(np.concatenate(tried))
    best = _relative_gain(truth, forecasts).argmax(0)
    return truth, forecasts.pick((best, np.arange(len(q))))


def _climb(
    probe: Probe, rng: np.random.Generator, pair: tuple[Scored, ...], objective: Objective
) -> tuple[Scored, Scored]:
    """A random search from the best pairs, which moves the truth, the forecast or both."""
    best = np.argsort(-objective(*pair))[:_CLIMBERS]
    truth, forecast = (side.pick(best) for side in pair)
    for _ in range(_ROUNDS):
        now = np.stack([truth.probs, forecast.probs])[:, None].repeat(_MOVES, axis=1)
        stays = rng.integers(4, size=(_MOVES, _CLIMBERS, 1)) == np.arange(2)[:, None, None, None]
        tried = probe.score(np.where(stays, now, _simplex.moved(rng, now)))
        truths = _joined([truth.pick(None), tried.pick(0)])
        forecasts = _joined([forecast.pick(None), tried.pick(1)])
        winners = objective(truths, forecasts).argmax(0), np.arange(_CLIMBERS)
        truth, forecast = truths.pick(winners), forecasts.pick(winners)
    return truth, forecast


def _joined(parts: list[Scored]) -> Scored:
    return Scored(*map(np.concatenate, zip(*parts, strict=True)))
