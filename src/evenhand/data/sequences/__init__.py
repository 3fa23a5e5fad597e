"""Sequences from ordinary tables.

readings = layout.read(rows, measurements)  # what was known before each row's prediction
recipe = fit_recipe(readings, training)  # learnt from the training rows, and saved with the model
to_sequences(readings, recipe)  # for networks
to_summaries(readings, recipe)  # for the classic learners
"""

from evenhand.data.sequences.inputs import Sequences, to_sequences, to_summaries
from evenhand.data.sequences.readings import DailyLayout, EventLayout, Layout, Readings
from evenhand.data.sequences.recipe import Recipe, Variable, fit_recipe

__all__ = [
    "DailyLayout",
    "EventLayout",
    "Layout",
    "Readings",
    "Recipe",
    "Sequences",
    "Variable",
    "fit_recipe",
    "to_sequences",
    "to_summaries",
]
