"""What is measured: counts, rankings and the metrics of them, on arrays."""
