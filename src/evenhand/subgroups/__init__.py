"""The search for badly served subgroups that nobody named."""
