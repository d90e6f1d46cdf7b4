"""The GPU kit: runs the tests and the race that need an accelerator, away from any checkout. See docs/gpu-kit.md."""
