"""`mitigate`: a search over candidates for the best that meets a goal on new data."""
