"""Trained on the past and scored on what came next: ``python -m benchmarks.future``."""
