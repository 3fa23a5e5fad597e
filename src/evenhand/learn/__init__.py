"""From raw columns to scores: features, their encoding, the learners, and the one cached fit."""
