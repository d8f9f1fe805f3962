"""Users' tables, labels and scores."""
