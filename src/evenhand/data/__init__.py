"""Files and frames, turned into a validated cohort."""
