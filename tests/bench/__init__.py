"""What scripts/bench measures. docs/benchmarks.md has the method."""
