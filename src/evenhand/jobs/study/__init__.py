"""`study`: the thesis's grid of learners, feature sets and samplings, compared group by group."""
