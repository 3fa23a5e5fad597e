"""`scan`: the groups that nobody named, the columns that stand in for protected ones, and faults in the data."""
