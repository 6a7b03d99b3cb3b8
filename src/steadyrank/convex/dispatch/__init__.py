"""Where a call runs: in this process, on a PyTorch device, or on a Dask cluster."""
