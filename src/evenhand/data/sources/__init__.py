"""One reader per kind of source. Each gives a polars frame and leaves the meaning of the cells to others."""
