"""Every public call on logs of several shapes: ``python -m benchmarks.sweep [PART...]``."""
