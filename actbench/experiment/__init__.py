"""Experiments: tasks, the plan of jobs, the executor, fusions and saved runs."""
