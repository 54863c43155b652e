"""Newton, proximal and saddle-point solvers, each for a batch of replicates."""
