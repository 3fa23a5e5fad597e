"""What a search's training rows fix about the inputs and the decisions of the models that it saves."""

import re
from typing import Any

import numpy as np

from evenhand.data.cohort import Cohort
from evenhand.data.labels import label_key
from evenhand.data.numbers import NumberFormat
from evenhand.data.reading import is_typed_as_text
from evenhand.learn.features import Feature, read_numbers
from evenhand.remedies.search import Search
from evenhand.store.contract import Contract, InputRules


def fit_contract(search: Search, needed: set[str]) -> Contract:
    """Return the rules of the measured variables, and of the `needed` columns of the table."""
    cohort, table, rows, windows = search.cohort, search.cohort.table, search.split.train, search.windows
    people = np.arange(len(table)) if cohort.cluster is None else cohort.cluster
    features = {feature.name: feature for feature in search.features.every}
    is_number = {table.column_name(recipe.name): bool(recipe.edges) for recipe in cohort.recipes}
    for name in is_number.keys() - features.keys():
        features[name] = _numbers(cohort, name) if is_number[name] else Feature.of_text(table.column(name))
    if search.options.score:
        features[name] = _numbers(cohort, name := table.column_name(search.options.score))
    names = {table.column_name(name) for name in needed}
    columns = (InputRules.of_column(features[name], table, rows, people) for name in sorted(names & features.keys()))
    if windows is None:
        return Contract(tuple(columns), (), cohort.person)
    measured = windows.readings.by_key()
    variables = (InputRules.of_variable(v, measured[label_key(v.name)], rows, people) for v in windows.recipe.variables)
    return Contract(tuple(columns), tuple(variables), cohort.person)


def _numbers(cohort: Cohort, name: str) -> Feature:
    written = NumberFormat.of(column := cohort.table.column(name))
    return Feature(name, read_numbers(column, written)[0], missing=column.missing, unit=written.unit)


def decision_type(data: Any, cohort: Cohort, outcome: str) -> str:
    """Return the outcome's own type, or text where a class such as "not 2" has no other."""
    if is_typed_as_text(data, cohort.table.column(outcome)):
        return "text"
    if set(map(label_key, cohort.classes)) == {"false", "true"}:
        return "boolean"
    return "integer" if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in cohort.classes) else "text"
