"""The saved model: everything between raw columns and decisions, as plain data."""
