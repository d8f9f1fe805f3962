"""Other models' predictions."""
