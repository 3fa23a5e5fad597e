"""Plain results as text, JSON, HTML and Excel. Nothing here computes a statistic."""
