"""Accuracy tables and speed against peers. Run a benchmark as ``python -m benchmarks.NAME``."""
