"""Benchmarks. Run `python -m benchmarks` from the checkout; docs/benchmarks.md gives the method."""
