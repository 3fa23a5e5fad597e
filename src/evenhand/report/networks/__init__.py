"""The multi-task method in a report: the screen, the front, uncertainty and saliency."""
