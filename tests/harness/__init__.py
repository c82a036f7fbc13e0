"""Real programs for tests and benchmarks to run against, on loopback."""
