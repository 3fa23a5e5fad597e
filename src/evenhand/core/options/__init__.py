"""Options, each declared once for the command line, the Python call and `plan.toml`."""
