"""Prints the coefficients of kernels-crate/src/activation/normal.rs. Needs mpmath."""

import mpmath as mp
import numpy as np

mp.mp.dps = 50
PIVOT = 4


def polynomial(w):
    """What the kernel's polynomial stands for, at w = a / (a + PIVOT) - 1/2."""
    a = PIVOT * (0.5 + w) / (0.5 - w)
    return (a + PIVOT) * mp.ncdf(-a) * mp.exp(a * a / 2)


# Past `reach`, GELU of a negative number underflows.
for name, rounded, terms, reach in [("SINGLE", np.float32, 10, 14.5), ("DOUBLE", np.float64, 24, 39)]:
    coefficients = mp.chebyfit(polynomial, [-0.5, mp.mpf(reach) / (reach + PIVOT) - 0.5], terms)
    print(f"const {name}: [f64; {terms}] = [{', '.join(str(rounded(c)) for c in coefficients)}];")
