"""What the trust check costs, beside the fit that it judges."""

import argparse
import time
from functools import partial
from pathlib import Path

import steadyrank as sr
from steadyrank.datasets import make_low_rank_plus_sparse, make_sampled
from steadyrank.files import read
from steadyrank.theory import trust


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def cases(folder):
    """A name, a call that fits, and the data if `trust` needs it."""
    ratings = read(folder / "ml-100k/u.data")
    yield "fit, MovieLens 100K", partial(sr.fit, ratings.data, **ratings.arguments), None
    tall = make_sampled((1_000_000, 300), 15_000_000, rank=3).data
    yield "fit, 1,000,000 x 300, 5% observed", partial(sr.fit, tall), None
    planted = make_low_rank_plus_sparse((1000, 1000), rank=25).data
    yield "pcp, 1000 x 1000, rank 25", partial(sr.pcp, planted), planted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    small = make_low_rank_plus_sparse().data
    trust(sr.pcp(small), small), trust(sr.fit(small))  # compile
    print("| Case | Fit | Quick check | Full check | Level |\n|---|---|---|---|---|")
    for name, fit, data in cases(folder):
        fitting, result = timed(fit)
        if data is None:
            result.review()  # a summary has found the outliers already
        quick, _ = timed(partial(trust, result, data, quick=True))
        full, found = timed(partial(trust, result, data))
        print(f"| {name} | {fitting:.2f} s | {quick:.3f} s | {full:.2f} s | {found.level} |")


if __name__ == "__main__":
    main()
