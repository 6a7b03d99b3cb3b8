"""What the trust check costs, beside the fit that it judges."""

from common import header, line, movielens, run, timed

import steadyrank as sr
from steadyrank.datasets import make_low_rank_plus_sparse, make_sampled
from steadyrank.theory import trust


def cost(folder, seed):
    small = make_low_rank_plus_sparse().data
    trust(sr.pcp(small), small), trust(sr.fit(small))  # compiles the kernels
    header("case", "fit, s", "quick check, s", "full check, s", "verdict")
    for name, function, data in (
        ("fit, MovieLens 100K", sr.fit, movielens(folder, "100k", seed)[0]),
        (
            "fit, 1,000,000 x 300, 5% observed",
            sr.fit,
            make_sampled((1_000_000, 300), 15_000_000, rank=3).data,
        ),
        ("pcp, 1000 x 1000, rank 25", sr.pcp, make_low_rank_plus_sparse((1000, 1000), rank=25).data),
    ):
        fitting, result = timed(lambda: function(data))
        if function is sr.fit:
            result.review()  # a summary has found the outliers already
            data = None
        quick, _ = timed(lambda: trust(result, data, quick=True))
        full, found = timed(lambda: trust(result, data))
        line(name, fitting, quick, full, found.level)


if __name__ == "__main__":
    run(__doc__, cost)
