"""Tables built from a user's own copy of MIMIC-III (Johnson et al. 2016). Nothing here downloads it."""
