"""Where the data lies and its products are computed: on CPU cores, a PyTorch device or a Dask cluster."""
