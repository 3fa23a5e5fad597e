"""The public functions, and results that save, plot and display themselves."""
