"""What the reproductions of the thesis share: the study over repeated splits, and its findings as tests."""
