"""Kernel matrices, solves and predictions on an NVIDIA GPU."""
