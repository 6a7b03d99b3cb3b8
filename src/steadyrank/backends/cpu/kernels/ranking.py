"""The largest entries of each row."""

from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import kernel


@kernel
def best_in_rows(matrix: NDArray, cols: NDArray, values: NDArray) -> None:
    """Insert each row's entries into its sorted list `values`, which starts at -inf. Ties keep order."""
    last = values.shape[1] - 1
    for row in range(matrix.shape[0]):
        worst = values[row, last]
        for col in range(matrix.shape[1]):
            value = matrix[row, col]
            if value > worst:
                at = last
                while at and values[row, at - 1] < value:
                    values[row, at], cols[row, at] = values[row, at - 1], cols[row, at - 1]
                    at -= 1
                values[row, at], cols[row, at] = value, col
                worst = values[row, last]
