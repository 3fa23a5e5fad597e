"""`audit`: how an existing model's predictions, or the labels alone, differ between groups."""
