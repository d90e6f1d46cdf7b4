"""Races and checks of `pliant.Generator`: python -m bench.generation."""
