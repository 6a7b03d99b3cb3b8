"""A GPU against this machine's CPU path, and against a plain PyTorch ALM that takes a full SVD a step.

python benchmarks/gpu.py                              # PCP at 10,000 x 10,000; 100 million observations
python benchmarks/gpu.py --device cpu --shrink 400    # a dry run on CPU tensors, with 400 times less data
"""

import argparse
from functools import partial

import numpy as np
import torch
from common import header, line, timed
from scale import COUNT, KAPPA, Planted, penalty_for

import steadyrank as sr
from steadyrank.backends.torch import chosen_device

SIDE, RANK_SHARE, OUTLIER_SHARE = 10_000, 0.01, 0.1


def on(device, call):
    """The seconds until the device has finished `call`, its result, and the peak of device memory in GB."""
    if device.type == "cpu":
        return *timed(call), ""

    def finished():
        result = call()
        torch.cuda.synchronize(device)
        return result

    torch.cuda.synchronize(device)
    torch.cuda.reset_peak_memory_stats(device)
    return *timed(finished), torch.cuda.max_memory_allocated(device) / 1e9


def planted_pcp(side, seed):
    rng, rank = np.random.default_rng(seed), max(round(RANK_SHARE * side), 2)
    left, right = rng.standard_normal((2, side, rank), np.float32)
    truth = left @ right.T / rank**0.5
    outlying = rng.random(truth.shape, np.float32) < OUTLIER_SHARE
    return truth + outlying * (20 * rng.random(truth.shape, np.float32) - 10), truth


def full_svd_alm(data, good_enough):
    """The inexact ALM of Lin, Chen and Ma. It stops once `good_enough`, or at single precision's floor."""
    price, norm = max(data.shape) ** -0.5, torch.linalg.matrix_norm(data, 2)
    dual, weight = data / max(norm, data.abs().max() / price), 1.25 / norm
    low_rank, steps = torch.zeros_like(data), 0
    while (steps := steps + 1) < 100:
        sparse = torch.nn.functional.softshrink(data - low_rank + dual / weight, float(price / weight))
        left, values, right = torch.linalg.svd(data - sparse + dual / weight, full_matrices=False)
        rank = int((values > 1 / weight).sum())
        low_rank = left[:, :rank] * (values[:rank] - 1 / weight) @ right[:rank]
        residual = data - low_rank - sparse
        if good_enough(low_rank) or residual.norm() < 1e-6 * data.norm():
            break
        dual, weight = dual + weight * residual, 1.5 * weight
    return low_rank, steps


def pcp(device, shrink, seed):
    small = planted_pcp(200, seed)[0]
    sr.pcp(small), sr.pcp(small, device=device), torch.linalg.svd(torch.tensor(small, device=device))
    matrix, truth = planted_pcp(round(SIDE / shrink**0.5), seed)
    tensor, truth = (torch.tensor(array, device=device) for array in (matrix, truth))

    def error(low_rank):
        return float((torch.as_tensor(low_rank, device=device) - truth).norm() / truth.norm())

    seconds, ours, peak = on(device, lambda: sr.pcp(tensor))
    reached = error(ours.low_rank())
    header(f"PCP, {len(matrix):,} x {len(matrix):,}", "Seconds", "Ratio", "Steps", "Error", "Device GB")
    line(f"steadyrank on {device} tensors", seconds, 1.0, ours.n_iter, reached, peak)
    other, host = timed(lambda: sr.pcp(matrix))
    line("steadyrank on NumPy", other, other / seconds, host.n_iter, error(host.low_rank()), "")
    enough = max(reached, 1e-5)  # a full SVD in single precision gets little further
    other, (low_rank, steps), peak = on(device, lambda: full_svd_alm(tensor, lambda x: error(x) <= enough))
    line(f"full-SVD ALM on {device} tensors", other, other / seconds, steps, error(low_rank), peak)


def ratings(device, shrink, seed):
    def solver(problem):
        seen = problem.observations()
        return partial(sr.solve, seen, sr.Huber(KAPPA), penalty_for(seen), solver="factored")

    warm_up = solver(Planted(200_000))
    warm_up(), warm_up(device=device)
    solve = solver(problem := Planted(COUNT / shrink, seed))
    header(f"Huber, {problem.count:,} observations", "Seconds", "Ratio", "Rank", "Gap", "RMSE", "Device GB")
    seconds, ours, peak = on(device, lambda: solve(device=device))
    name = f"steadyrank on {device} tensors, with the upload"
    line(name, seconds, 1.0, ours.rank, ours.gap, problem.error(ours.predict), peak)
    other, host = timed(solve)
    line("steadyrank on NumPy", other, other / seconds, host.rank, host.gap, problem.error(host.predict), "")


def fit(device, shrink, seed):
    small = Planted(20_000).observations()
    sr.fit(small, rank=2), sr.fit(small, rank=2, device=device)
    problem = Planted(COUNT / 10 / shrink, seed)
    run = partial(sr.fit, problem.observations(), kind="ratings", progress=False)
    header(f"fit, {problem.count:,} observations", "Seconds", "Ratio", "Rank", "RMSE", "Device GB")
    seconds, ours, peak = on(device, lambda: run(device=device))
    line(f"steadyrank on {device} tensors", seconds, 1.0, ours.rank, problem.error(ours.predict), peak)
    other, host = timed(run)
    line("steadyrank on NumPy", other, other / seconds, host.rank, problem.error(host.predict), "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="unused: the problems are generated")
    parser.add_argument("--case", choices=["pcp", "ratings", "fit"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=float, default=1, help="divide the amount of data by this")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    try:
        device = chosen_device(options.device, None)
    except ValueError as error:
        parser.error(f"{error}; for a dry run, pass --device cpu --shrink 400")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU tensors"
    print(f"{name}, PyTorch {torch.__version__}. Ratio is a line's time over the first line's.")
    for case in (pcp, ratings, fit):
        if options.case in (None, case.__name__):
            case(device, options.shrink, options.seed)


if __name__ == "__main__":
    main()
