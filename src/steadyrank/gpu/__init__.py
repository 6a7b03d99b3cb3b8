"""The PyTorch back end: arrays and blocks on a device. Importing any submodule imports PyTorch."""
