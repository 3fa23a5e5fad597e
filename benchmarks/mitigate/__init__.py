"""Benchmarks of `mitigate`: its speed, its quality against other toolkits, and its error rates."""
