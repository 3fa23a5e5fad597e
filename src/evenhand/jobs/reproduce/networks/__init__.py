"""What the experiments of Zanna and Sano share."""
