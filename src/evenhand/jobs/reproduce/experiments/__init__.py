"""One module for each experiment on networks, with `run(options, progress) -> Reproduction`."""
