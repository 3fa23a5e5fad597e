"""The commands. Each has a module of its name here, with `configure(parser)` and `run(arguments)`."""

COMMANDS = {
    "audit": "Compare an existing model's predictions, or the outcomes alone, between groups.",
    "demo": "Try evenhand on a synthetic cohort. It needs no file and no network.",
}
