"""Speed and memory beside other libraries: ``python -m benchmarks.speed [NAME...]``."""
