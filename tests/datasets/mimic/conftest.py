import pandas as pd
import pytest

from evenhand.datasets.mimic.length_of_stay import VARIABLES

TABLES = ("ADMISSIONS", "PATIENTS", "ICUSTAYS", "DIAGNOSES_ICD", "LABEVENTS", "CHARTEVENTS")


@pytest.fixture(scope="session")
def demo(data_dir):
    return data_dir / "mimic3-demo"


@pytest.fixture(scope="session")
def demo_text(demo):
    """The demo's tables as text, without the chart items that nothing uses."""
    tables = {name: pd.read_csv(next(demo.glob(f"{name}.csv*")), dtype=str, keep_default_na=False) for name in TABLES}
    chart = tables["CHARTEVENTS"]
    return tables | {"CHARTEVENTS": chart[chart.itemid.astype(int).isin([i for m in VARIABLES for i in m.items])]}


@pytest.fixture
def edited_demo(demo_text, tmp_path):
    """Saves the demo with some of its tables replaced, and gives the folder."""

    def save(**replaced):
        for name, table in (demo_text | replaced).items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        return tmp_path

    return save
