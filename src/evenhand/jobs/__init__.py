"""One short orchestration per command, each returning a plain result."""
