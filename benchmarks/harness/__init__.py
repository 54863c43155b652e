"""What the benchmarks share: reporting against goals, the peers, and the timed workloads."""
