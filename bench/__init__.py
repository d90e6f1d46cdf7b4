"""Pliant's benchmarks. Run each as a module from the repository's root: `python -m bench.race`."""
