"""Minimax fits whose coefficients are floats of a given precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np
from scipy.optimize import linprog

Real = Any
Function = Callable[[Real], Real]

mp.mp.prec = 200


@dataclass
class Fit:
    """Coefficients, and the largest weighted error that they leave on the grid."""

    coefficients: list[Real]
    error: float


def rounded(value: Real, bits: int) -> Real:
    """The nearest number with this many significant bits."""
    with mp.workprec(bits):
        return +value


def grid(low: Real, high: Real, count: int = 300) -> list[Real]:
    """Chebyshev nodes, which crowd towards the ends as the extremes of the error do."""
    return [low + (high - low) * (1 - mp.cospi((k + mp.mpf(0.5)) / count)) / 2 for k in range(count)]


def solve(columns: Sequence[list[Real]], target: list[Real], bits: int) -> Fit:
    """The combination of the columns that is nearest to the target in its worst row.

    The columns are made orthonormal in high precision, so that a linear program in doubles can
    find the small correction to the least-squares solution. Each coefficient is rounded in turn,
    and the later ones are fitted again to make up for it.
    """
    basis: list[list[Real]] = []
    lengths: list[Real] = []
    for column in reversed(columns):
        column = without(basis, column)
        lengths.append(mp.sqrt(mp.fdot(column, column)))
        basis.append([entry / lengths[-1] for entry in column])
    coefficients = []
    for column in columns:
        residual = without(basis, target)
        scale = max(abs(entry) for entry in residual)
        correction = chebyshev_solution(np.array(basis, float).T, np.array([e / scale for e in residual], float))
        coefficient = rounded((mp.fdot(basis.pop(), target) + scale * float(correction[-1])) / lengths.pop(), bits)
        target = [entry - coefficient * share for entry, share in zip(target, column, strict=True)]
        coefficients.append(coefficient)
    return Fit(coefficients, float(max(abs(entry) for entry in target)))


def without(basis: Sequence[list[Real]], vector: list[Real]) -> list[Real]:
    """The part of the vector that is orthogonal to an orthonormal basis."""
    for direction in basis:
        share = mp.fdot(direction, vector)
        vector = [entry - share * along for entry, along in zip(vector, direction, strict=True)]
    return vector


def chebyshev_solution(matrix: Any, target: Any) -> Any:
    """The x that minimises the largest entry of |matrix x - target|."""
    bound = -np.ones((len(target), 1))
    result = linprog(
        c=[0] * matrix.shape[1] + [1],
        A_ub=np.block([[matrix, bound], [-matrix, bound]]),
        b_ub=np.concatenate([target, -target]),
        bounds=(None, None),
    )
    return result.x[:-1]


def polynomial(function: Function, weight: Function, points: list[Real], terms: int, bits: int) -> Fit:
    """The polynomial p, lowest power first, that minimises the largest |weight * (p - function)|."""
    weights = [weight(x) for x in points]
    columns = [[w * x**power for x, w in zip(points, weights, strict=True)] for power in range(terms)]
    return solve(columns, [w * function(x) for x, w in zip(points, weights, strict=True)], bits)
