"""Sequences from ordinary tables.

readings = layout.read(rows, measurements)  # what was known before each row's prediction
recipe = fit_recipe(readings, training)  # learnt from the training rows, and saved with the model
to_sequences(readings, recipe)  # for networks
to_summaries(readings, recipe)  # for the classic learners
"""

from evenhand.data.sequences.arrays import Sequences, to_sequences
from evenhand.data.sequences.daily import DailyLayout
from evenhand.data.sequences.events import EventLayout
from evenhand.data.sequences.readings import Readings
from evenhand.data.sequences.recipe import Layout, Recipe, fit_recipe
from evenhand.data.sequences.summaries import to_summaries
from evenhand.data.sequences.variables import Variable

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
