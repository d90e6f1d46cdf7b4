"""The figures other than the race, each printed beside its target: `python -m bench.figures [NAME ...]`."""
