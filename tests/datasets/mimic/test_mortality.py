import math
import shutil
from collections import Counter, defaultdict
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from evenhand.data.sequences import fit_recipe, to_sequences
from evenhand.datasets.mimic.measurements import BENCHMARK
from evenhand.datasets.mimic.mortality import build_mortality

when = datetime.fromisoformat


def inputs(data):
    readings = data.readings()
    recipe = fit_recipe(readings, np.arange(len(data.rows)), data.variables)
    return recipe, to_sequences(readings, recipe)


@pytest.fixture(scope="module")
def built(demo):
    data = build_mortality(demo)
    return data, *inputs(data)


@pytest.fixture(scope="module")
def plain_cohort(demo_text):
    admissions, patients = demo_text["ADMISSIONS"].set_index("hadm_id"), demo_text["PATIENTS"].set_index("subject_id")
    stays = demo_text["ICUSTAYS"].query("first_wardid == last_wardid and first_careunit == last_careunit")
    cohort = {}
    for stay in stays.drop_duplicates("hadm_id", keep=False).itertuples():
        admission, patient = admissions.loc[stay.hadm_id], patients.loc[stay.subject_id]
        age = (when(stay.intime) - when(patient.dob)).total_seconds() / 86_400 / 365
        died = any(admission.admittime <= time <= admission.dischtime for time in (patient.dod, admission.deathtime))
        if age >= 18 and float(stay.los) >= 2:
            cohort[stay.hadm_id] = stay, (90 if age > 200 else age, patient.gender, admission.insurance, int(died))
    return cohort


def plain_value(measure, text, unit):
    """A value and the conversion that it needed, going by the unit and the item's label as the benchmark does."""
    if measure.levels:
        text = {"Normal <3 secs": "0.0", "Abnormal >3 secs": "1.0"}.get(text, text)
        return (text if text in measure.levels else None), None
    try:
        number, conversion = float(text), None
    except ValueError:
        return None, None
    if measure.name == "Temperature" and " f" in unit:
        number, conversion = (number - 32) / 1.8, "fahrenheit"
    elif measure.name == "Weight" and "lb" in unit:
        number, conversion = number * 0.453592, "pounds"
    elif measure.name == "Height" and "inch" in unit:
        number, conversion = round(number * 2.54), "inches"
    elif measure.name == "Fraction inspired oxygen":
        number, conversion = (number / 100, "percent") if number > 1 else (number, "fraction")
    elif measure.name == "Oxygen saturation" and number <= 1:
        number *= 100
    possible = measure.limits[0] <= number <= measure.limits[1]
    return (min(max(number, measure.valid[0]), measure.valid[1]), conversion) if possible else (None, None)


def plain_events(demo, demo_text, cohort):
    item_labels = pd.read_csv(demo / "D_ITEMS.csv", dtype=str).set_index("itemid").label.to_dict()
    measures = {str(item): measure for measure in BENCHMARK for item in measure.items}
    events = pd.concat([demo_text["CHARTEVENTS"], demo_text["LABEVENTS"]]).fillna("")
    found, conversions = defaultdict(list), Counter()
    for event in events[events.hadm_id.isin(cohort) & events.itemid.isin(measures)].itertuples():
        stay, measure = cohort[event.hadm_id][0], measures[event.itemid]
        hours = (when(event.charttime) - when(stay.intime)).total_seconds() / 3600
        unit = f"{event.valueuom} {item_labels.get(event.itemid)}".lower()
        value, conversion = plain_value(measure, event.value, unit)
        if 0 <= hours <= 48 and event.icustay_id in ("", stay.icustay_id) and event.error != "1" and value is not None:
            found[int(stay.icustay_id), measure.name].append((hours, value))
            conversions[conversion] += 1
    return found, conversions


def test_the_cohort_equals_a_plain_calculation(built, plain_cohort):
    rows = built[0].rows
    found = {stay: details for stay, *details in rows.select("icustay_id", "age", "gender", "insurance", "died").rows()}
    assert found == {int(stay.icustay_id): pytest.approx(list(details)) for stay, details in plain_cohort.values()}
    assert (rows["age"] == 90).sum() > 0


def test_the_columns_are_the_benchmarks(built):
    columns = built[2].columns
    assert built[2].values.shape[1:] == (48, 76)
    assert [columns[index] for index in (2, 8, 24, 49, 58, 59, 75)] == [
        "Diastolic blood pressure",
        "Glascow coma scale eye opening=None",
        "Glascow coma scale total=11",
        "Glucose",
        "pH",
        "Capillary refill rate measured",
        "pH measured",
    ]


def test_every_cell_equals_a_plain_calculation(built, demo, demo_text, plain_cohort):
    data, recipe, sequences = built
    events, conversions = plain_events(demo, demo_text, plain_cohort)
    assert set(conversions) >= {"fahrenheit", "pounds", "inches", "percent", "fraction"}
    for row, stay in enumerate(data.rows["icustay_id"]):
        values, masks = [[] for _ in range(48)], [[] for _ in range(48)]
        for measure, scaling in zip(BENCHMARK, recipe.variables, strict=True):
            last = {max(math.ceil(hours) - 1, 0): value for hours, value in sorted(events[stay, measure.name])}
            held = measure.normal
            for hour in range(48):
                held = last.get(hour, held)
                values[hour] += [held == level for level in measure.levels] or [(held - scaling.mean) / scaling.scale]
                masks[hour].append(hour in last)
        np.testing.assert_allclose(sequences.values[row], np.hstack([values, masks]).clip(-10, 10), atol=1e-5)


def test_nothing_after_48_hours_changes_an_input(built, demo_text, edited_demo, plain_cohort):
    entered = {admission: when(stay.intime) for admission, (stay, _) in plain_cohort.items()}
    changed = {name: demo_text[name].copy() for name in ("CHARTEVENTS", "LABEVENTS")}
    for events in changed.values():
        later = pd.to_datetime(events.charttime) - events.hadm_id.map(entered) > pd.Timedelta(hours=48)
        assert later.sum() > 1000
        events.loc[later, "value"] = "44"
    np.testing.assert_array_equal(inputs(build_mortality(edited_demo(**changed)))[1].values, built[2].values)


def test_files_spelt_like_the_full_database_give_the_same_inputs(built, demo_text, tmp_path, demo):
    shutil.copy(demo / "CHARTEVENTS.csv.gz", tmp_path / "chartevents.csv.gz")
    for name in ("ADMISSIONS", "PATIENTS", "ICUSTAYS", "LABEVENTS"):
        table = demo_text[name].rename(columns=str.upper)
        table.to_csv(
            tmp_path / f"{name}.csv.gz", index=False, quoting=1, compression={"method": "gzip", "compresslevel": 1}
        )
    data = build_mortality(tmp_path)
    assert data.rows.equals(built[0].rows)
    np.testing.assert_array_equal(inputs(data)[1].values, built[2].values)
