"""Public data sets and the synthetic demo cohort."""
