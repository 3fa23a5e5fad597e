"""The commands. Each has a module of its name here, with `configure(parser)` and `run(arguments)`."""

COMMANDS = {
    "audit": "Compare an existing model's predictions, or the outcomes alone, between groups.",
    "scan": "Look for badly served groups that nobody named, for proxies, and for faults in the data.",
    "study": "Train several learners with and without the protected columns, and compare them by group.",
    "mitigate": "Search for the best model or rule that meets a fairness goal on new data, and save it.",
    "predict": "Apply a saved model to a table.",
    "reproduce": "Repeat an experiment of the two papers, and print the published figures beside ours.",
    "demo": "See an audit, a fix and a prediction on a synthetic cohort. It needs no file and no network.",
}
