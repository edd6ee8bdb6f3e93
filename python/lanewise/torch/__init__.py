"""The operators of lanewise for PyTorch."""
