"""Every exact model is a loss on the residual plus a nuclear norm.

A loss splits the residual into outliers S and noise N, as cheaply as it can:

    loss(r) = min over S + N = r of outlier cost(S) + noise cost(N)

`outliers.py` and `noise.py` hold the two kinds of cost, `loss.py` joins them, and `cellwise.py` names
the pairs that `solve` offers.
"""
