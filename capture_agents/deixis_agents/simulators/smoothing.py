"""A Gaussian filter for the demo's curves."""

import numpy as np

from deixis.streams import Array


def smooth(values: Array, sigma_rows: float) -> Array:
    """Along the first axis. It wraps around at the ends, because the demo plays in a loop."""
    reach = round(4 * sigma_rows)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma_rows) ** 2)
    padded = np.take(values, np.arange(-reach, len(values) + reach), axis=0, mode="wrap")
    return np.apply_along_axis(np.convolve, 0, padded, kernel / kernel.sum(), "valid")
