"""Can this decomposition be trusted?"""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import norm  # unlike NumPy's, it neither overflows nor underflows

from steadyrank.backends.cpu.entries import largest_entry
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.arguments import require_positive
from steadyrank.core.errors import InputTypeError
from steadyrank.core.matrices import Absent, as_observations
from steadyrank.core.memory import require_memory
from steadyrank.theory.diagnosis import connection
from steadyrank.theory.diagnosis.findings import Findings
from steadyrank.theory.diagnosis.subject import Subject, of_model, of_solution
from steadyrank.theory.diagnosis.tangent import Tangent
from steadyrank.theory.diagnosis.uniqueness import DualCertificate, find_certificate
from steadyrank.theory.diagnosis.verdict import Trust

EXACT = 1e-4
"""A decomposition is exact if it misses the clean cells by at most this share of their root mean square."""
_BYTES_A_CELL = 100


def trust(
    result: Any,
    data: Any = None,
    *,
    sparse_penalty: float | None = None,
    absent: Absent = "missing",
    labels: tuple[ArrayLike, ArrayLike] | None = None,
    quick: bool = False,
) -> Trust:
    """Whether the data determines a result's low-rank part, and where it does not.

    Args:
        result: A `Solution`, or a `Model`, which holds its own data.
        data: What the solution was computed from, with `absent` as it was then.
        sparse_penalty: The weight at which to certify an exact decomposition; by default that of `pcp`.
        labels: The names of a solution's rows and columns; by default their positions.
        quick: Only the checks that cost one pass: no joint coherence, overlap, loose groups or certificate.
    """
    if sparse_penalty is not None:
        require_positive(sparse_penalty, "sparse_penalty")
    # By their attributes, since a model's summary calls this function.
    if is_solution := hasattr(result, "Vt"):
        subject = of_solution(result, data, absent, labels)
    elif hasattr(result, "subspace"):
        if data is not None or labels is not None:
            raise InputTypeError("a Model holds its own data and labels: call trust(model)")
        subject = of_model(result)
    else:
        raise InputTypeError(f"result must be a Solution or a Model, not {type(result).__name__}")
    found = Findings(subject)
    joint = overlap = core_overlap = certificate = None
    if found.rank and not quick:
        require_memory(_BYTES_A_CELL * found.clean.nnz, "the full diagnosis", "pass quick=True")
        joint = largest_entry(subject.left, subject.right) ** 2 * np.prod(found.clean.shape) / found.rank
        with serial_blas():
            overlap, core_overlap = _overlaps(found)
            if is_solution and overlap < 1 and _is_exact(result, subject):
                certificate = _certify(found, sparse_penalty)
    proven = certificate is not None and certificate.strict and not found.doubts
    weak_rows, weak_columns = (
        name(np.flatnonzero(weak)) for name, weak in zip(subject.labels, found.weak, strict=True)
    )
    return Trust(
        level="proven" if proven and not found.notes else found.level(),
        reasons=found.doubts + found.notes[: found.urgent] if found.doubts else found.notes,
        rank=found.rank,
        row_coherence=found.coherence(0),
        column_coherence=found.coherence(1),
        joint_coherence=None if joint is None else float(joint),
        row_error_share=float(found.error_shares[0].max()),
        column_error_share=float(found.error_shares[1].max()),
        groups=found.groups,
        weak_rows=weak_rows,
        weak_columns=weak_columns,
        overlap=overlap,
        core_overlap=core_overlap,
        certificate=certificate,
    )


def _overlaps(found: Findings) -> tuple[float, float | None]:
    """Of the whole and of its core. Lines that turn out to lie outside the core are noted as weak."""
    rank, clean, left, right = found.rank, found.clean, found.subject.left, found.subject.right
    # In either case a point of T vanishes in every clean cell.
    undetermined = min(counts.min() for counts in found.counts) < rank or clean.nnz < rank * (
        sum(clean.shape) - rank
    )
    overlap = 1.0 if undetermined else Tangent(left, right, clean.tocoo()).overlap()
    if overlap < 1 and not found.notes:
        return overlap, overlap
    if found.doubts:
        return overlap, None
    while True:
        rows, cols = connection.core(clean, (~found.weak[0], ~found.weak[1]), rank)
        found.note((~rows, ~cols), "Too few clean cells outside the weak rows and columns")
        if not rows.any():
            return overlap, None
        part = clean[rows][:, cols]
        if (loose := connection.loose_group(part, rank)) is None:
            break
        (loose_rows, loose_cols), ties = loose
        rows[rows], cols[cols] = loose_rows, loose_cols
        found.note(
            (rows, cols), f"Tied to the rest by {ties} of the {rank**2} clean cells that rank {rank} needs"
        )
    core_overlap = (
        Tangent(_basis(left[rows]), _basis(right[cols]), part.tocoo()).overlap() if found.notes else overlap
    )
    if core_overlap == 1:
        found.doubts.append("The low-rank part can be changed without changing any clean cell.")
    return overlap, core_overlap


def _basis(factor: NDArray) -> NDArray:
    return np.linalg.qr(factor)[0]


def _is_exact(solution: Any, subject: Subject) -> bool:
    seen = as_observations(subject.matrix)
    clean = seen.take(subject.errors.tocsr()[seen.rows, seen.cols] == 0)
    values = clean.values.astype(float)
    return bool(norm(values - solution.predict(clean.rows, clean.cols)) <= EXACT * norm(values))


def _certify(found: Findings, weight: float | None) -> DualCertificate | None:
    left, right, clean, errors = (
        found.subject.left,
        found.subject.right,
        found.clean.tocoo(),
        found.subject.errors,
    )
    weight = weight or sqrt(min(clean.shape) / (clean.nnz + errors.nnz))
    if len(left) < len(right):  # the bound on the spectral norm works on the columns
        left, right, clean, errors = right, left, clean.T, errors.T
    return find_certificate(Tangent(left, right, clean), errors, weight)
