"""Tasks, the runner, saved runs and metrics."""
