"""Labels files and class folders."""
