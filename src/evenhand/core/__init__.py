"""The error type, the options, and the types that every layer shares."""
