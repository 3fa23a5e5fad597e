"""Find out whether a classifier works equally well for every group of people."""
