"""What the measurements show: variances, contrasts, verdicts and findings."""
