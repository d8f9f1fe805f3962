"""Renders comparisons as tables, data files, plots and a page."""
