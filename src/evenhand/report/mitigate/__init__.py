"""The reports of `mitigate`."""
