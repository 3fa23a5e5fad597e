"""One module for each name that `reproduce` takes, with `run(options, progress) -> Reproduction`."""
