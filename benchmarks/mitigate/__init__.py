"""Benchmarks of `mitigate`: its speed here; its quality in `peers`, `truth`, `drift` and `examples`."""


def timings():
    from benchmarks.mitigate.speed import timings

    return timings()
