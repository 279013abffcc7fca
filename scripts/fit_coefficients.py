"""Writes src/loops/math/coefficients.rs. Needs mpmath, NumPy, SciPy and rustfmt; takes under a minute.

Every polynomial is a minimax fit, weighted by how much its error moves the function's result.
"""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import mpmath as mp

from minimax import Fit, Real, grid, polynomial, rounded

SINGLE, DOUBLE = 24, 53
OUTPUT = Path(__file__).parent.parent / "src/loops/math/coefficients.rs"
HEADER = """//! Written by `scripts/fit_coefficients.py`; change that, not this.
//!
//! Polynomials start at the lowest power. An error is that of the fit alone, relative to the
//! function's result, in units of 2^-24 for f32 and 2^-53 for f64.
#![allow(clippy::approx_constant)]

use super::polynomial::Table;
"""

# Reduced arguments overshoot a little, because the multiple to remove comes from a rounded product.
EXP_END = mp.ln2 / 2 * 1.0002
ANGLE_SLACK = 1.004
LOG_END = (3 - 2 * mp.sqrt(2)) ** 2

Table = Callable[[int], Fit | list[Real]]
SomeTable = TypeVar("SomeTable", bound=Table)
TABLES: list[Table] = []


def table(make: SomeTable) -> SomeTable:
    """Adds a table, named after the function and described by its docstring."""
    TABLES.append(make)
    return make


def by_width(bits: int, single: Real, double: Real) -> Real:
    return single if bits == SINGLE else double


@table
def exp(bits: int) -> Fit:
    """`e^r = 1 + r P(r)` for `|r| <= ln(2)/2`. The error is absolute, and halved from 1 up, as an ULP is."""
    points = grid(-EXP_END, EXP_END)
    return polynomial(lambda r: mp.expm1(r) / r, lambda r: r / 2 if r > 0 else r, points, by_width(bits, 5, 10), bits)


@table
def exp_for_sigmoid(bits: int) -> Fit:
    """`e^r = 1 + r P(r)` for `|r| <= ln(2)/2`."""
    points = grid(-EXP_END, EXP_END)
    return polynomial(lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r), points, by_width(bits, 5, 11), bits)


@table
def expm1(bits: int) -> Fit:
    """`e^r - 1 = r + r^2 P(r)` for `|r| <= ln(2)/2`."""
    points = grid(-EXP_END, EXP_END)
    terms = by_width(bits, 5, 10)
    return polynomial(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), points, terms, bits)


def odd_tail(function: Callable[[Real], Real], end: Real, terms: int, bits: int) -> Fit:
    """Fits `function(x) = x + x^3 P(x^2)`."""
    return polynomial(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        grid(0, end**2),
        terms,
        bits,
    )


@table
def tanh(bits: int) -> Fit:
    """`tanh(r) = r + r^3 P(r^2)` for `|r| <= ln(2)/4`."""
    return odd_tail(mp.tanh, EXP_END / 2, by_width(bits, 2, 6), bits)


@table
def log(bits: int) -> Fit:
    """`2 atanh(s) = 2s + s^3 P(s^2)` for `|s| <= 3 - 2 sqrt(2)`."""
    fit = odd_tail(mp.atanh, mp.sqrt(LOG_END), by_width(bits, 3, 7), bits)
    return Fit([2 * coefficient for coefficient in fit.coefficients], fit.error)


@table
def log_for_pow(bits: int) -> Fit:
    """`2 atanh(s) = 2s + 2s^3/3 + s^5 P(s^2)` for `|s| <= 3 - 2 sqrt(2)`."""
    return polynomial(
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2 / 2,
        grid(0, LOG_END),
        by_width(bits, 3, 7),
        bits,
    )


@table
def sin(bits: int) -> Fit:
    """`sin(r) = r + r^3 P(r^2)` for `|r| <= pi/2`."""
    return odd_tail(mp.sin, mp.pi / 2 * ANGLE_SLACK, by_width(bits, 5, 8), bits)


@table
def sin_with_fma(bits: int) -> Fit:
    """The same, chosen so that with FMA it gives 1 at pi/2 and nowhere more."""
    peak = (mp.pi / 2) ** 2

    def fit(lowered: float, emphasis: float) -> Fit:
        def tail(z: Real) -> Real:
            return ((mp.sin(mp.sqrt(z)) - mp.ldexp(lowered, -bits) * (z / peak) ** emphasis) / mp.sqrt(z) - 1) / z

        def weight(z: Real) -> Real:
            return z * mp.sqrt(z) / mp.sin(mp.sqrt(z)) * (100 if z == peak else 1)

        return polynomial(tail, weight, [*grid(0, peak * ANGLE_SLACK**2), peak], by_width(bits, 4, 8), bits)

    def evaluate(sine: Fit, steps: int) -> Real:
        """As the kernel does, this many floats away from pi/2."""
        r = rounded(mp.pi / 2, bits) + mp.ldexp(steps, 1 - bits)
        square, tail = rounded(r * r, bits), 0
        for coefficient in reversed(sine.coefficients):
            tail = rounded(tail * square + coefficient, bits)
        return rounded(rounded(r * square, bits) * tail + r, bits)

    # Near the peak the roundings add at most 1.27 units, and it takes more than 1 to round above 1.
    # So f64 lies 0.275 low there. For f32 that would miss 1 at pi/2, but all its cases can be tried.
    lowerings, near = by_width(bits, ([0.08, 0.1, 0.12, 0.14], range(-6000, 6000)), ([0.275], [0]))
    fits = (fit(lowered, emphasis / 2) for emphasis in range(2, 100) for lowered in lowerings)
    return next(made for made in fits if evaluate(made, 0) == 1 and all(evaluate(made, k) <= 1 for k in near))


@table
def cot(bits: int) -> Fit:
    """`r cot(r) = 1 + r^2 P(r^2)` for `|r| <= pi/4`."""
    points = grid(0, (mp.pi / 4 * ANGLE_SLACK**2) ** 2)
    return polynomial(
        lambda z: (mp.sqrt(z) * mp.cot(mp.sqrt(z)) - 1) / z, lambda z: z, points, by_width(bits, 4, 9), bits
    )


@table
def asin(bits: int) -> Fit:
    """`asin(x) = x + x^3 P(x^2)` for `|x| <= 1/2`."""
    return odd_tail(mp.asin, mp.mpf(0.5), by_width(bits, 5, 12), bits)


@table
def atan(bits: int) -> Fit:
    """`atan(x) = x + x^3 P(x^2)` for `|x| <= 1`."""
    return odd_tail(mp.atan, mp.mpf(1), by_width(bits, 8, 19), bits)


@table
def erf_cubics(bits: int) -> list[Real]:
    """The `k` of two cubics `v + v (k - v^2)`. The first peaks where the second does, and that at 1."""
    outer = rounded(3 / mp.cbrt(4) - 1, bits)
    ideal = rounded(3 * mp.cbrt((outer + 1) / 12) - 1, bits)

    # The first has some play. Use it so that the polynomial's first coefficient hardly needs rounding.
    def rounding_error(inner: Real) -> Real:
        slope = 2 / mp.sqrt(mp.pi) / (inner + 1) / (outer + 1)
        return abs(slope - rounded(slope, bits))

    return [min((ideal + mp.ldexp(step, -bits) for step in range(32)), key=rounding_error), outer]


@table
def erf_end(bits: int) -> list[Real]:
    """From here on, erf rounds to 1."""
    return [mp.mpf(by_width(bits, 4.0625, 6))]


@table
def erf(bits: int) -> Fit:
    """`x P(x^2)`, put through the two cubics, is `erf(x)`."""
    cubics, (end,) = erf_cubics(bits), erf_end(bits)

    def before_cubics(z: Real) -> tuple[Real, Real]:
        value, slope, limit = mp.erf(mp.sqrt(z)), 1, 1
        for k in reversed(cubics):
            peak = mp.sqrt((k + 1) / 3)
            # With a rounded k the top is not quite at the limit, so bend the last stretch to meet it.
            top = 2 * peak**3
            value *= (top / limit) ** ((value / limit) ** 64)
            value, limit = 2 * peak * mp.sin(mp.asin(value / top) / 3), peak
            slope *= k + 1 - 3 * value**2
        return value, slope

    # At the peak the slope vanishes, and the result moves with the fourth power of the error.
    least_slope = 4 * mp.mpf(2) ** (-0.75 * bits)
    return polynomial(
        lambda z: before_cubics(z)[0] / mp.sqrt(z),
        lambda z: max(before_cubics(z)[1], least_slope) * mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        [x**2 for x in grid(0, end)],
        by_width(bits, 6, 26),
        bits,
    )


@table
def root_pi(bits: int) -> list[Real]:
    """The square root of pi."""
    return [rounded(mp.sqrt(mp.pi), bits)]


@table
def erfc(bits: int) -> Fit:
    """`e^(-x^2) / erfc(x) = 1 + sqrt(pi) x + u P(u - 1/2)` with `u = x / (x + 2)`, until erfc underflows."""
    end = mp.mpf(by_width(bits, 10.25, 27.5))

    def parts(t: Real) -> tuple[Real, Real]:
        u = t + 0.5
        x = 2 * u / (1 - u)
        whole = mp.exp(-x * x) / mp.erfc(x)
        return (whole - 1 - rounded(mp.sqrt(mp.pi), bits) * x) / u, u / whole

    points = grid(mp.mpf(-0.5), end / (end + 2) - 0.5)
    return polynomial(lambda t: parts(t)[0], lambda t: parts(t)[1], points, by_width(bits, 10, 24), bits)


def split(value: Real, lengths: list[int]) -> list[Real]:
    """Positive parts with these numbers of significant bits, the largest first."""
    parts: list[Real] = []
    for length in lengths:
        parts.append(mp.fadd(value - sum(parts), 0, prec=length, rounding="d"))
    return parts


@table
def ln_2_parts(bits: int) -> list[Real]:
    """The first part times any exponent is exact."""
    return split(mp.ln2, [by_width(bits, 15, 41), bits])


@table
def ln_2_pair(bits: int) -> list[Real]:
    """ln(2) to twice the precision."""
    return split(mp.ln2, [bits, bits])


@table
def two_thirds_pair(bits: int) -> list[Real]:
    """2/3 to twice the precision."""
    return split(mp.mpf(2) / 3, [bits, bits])


@table
def pi_parts(bits: int) -> list[Real]:
    """Pi to three times the precision."""
    return split(mp.pi, [bits] * 3)


@table
def pi_short_parts(bits: int) -> list[Real]:
    """Pi in parts that, the last aside, leave room for a factor of 13 bits in f32 and 21 in f64."""
    return split(mp.pi, by_width(bits, [11] * 4, [32] * 3) + [bits])


@table
def inverse_pi_digits(bits: int) -> list[Real]:
    """The digits of 1/pi after the point, in base 2^23 for f32 and 2^52 for f64."""
    base = 2 ** (bits - 1)
    with mp.workprec(1400):
        return [mp.mpf(int(base ** (place + 1) / mp.pi) % base) for place in range(by_width(bits, 9, 23))]


def render(make: Table) -> str:
    single, double = make(SINGLE), make(DOUBLE)
    text = f"\n/// {make.__doc__}\n"
    if isinstance(single, Fit) and isinstance(double, Fit):
        text += f"/// Error: {single.error * 2**SINGLE:.2g} in f32, {double.error * 2**DOUBLE:.2g} in f64.\n"
    lists = [[float(x) for x in (made.coefficients if isinstance(made, Fit) else made)] for made in (single, double)]
    return text + f"pub const {make.__name__.upper()}: Table = Table {{ single: &{lists[0]}, double: &{lists[1]} }};\n"


if __name__ == "__main__":
    OUTPUT.write_text(HEADER + "".join(map(render, TABLES)))
    subprocess.run(["rustfmt", OUTPUT], check=True)
