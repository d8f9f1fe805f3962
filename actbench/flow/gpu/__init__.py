"""TV-L1 in Triton."""

# One solver's batch cannot fill a GPU, so this many threads share it.
SOLVERS_PER_GPU = 16
