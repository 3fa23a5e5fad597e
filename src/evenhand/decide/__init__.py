"""Decision rules and their searches, on arrays."""
