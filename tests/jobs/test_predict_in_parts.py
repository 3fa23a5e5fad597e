import polars as pl
import pytest

import evenhand
from evenhand.data import reading
from evenhand.datasets.demo import demo_cohort

pytestmark = pytest.mark.usefixtures("blank_charts")
ROWS = demo_cohort(3000, seed=1).with_row_index("id")


@pytest.fixture(scope="module")
def model():
    options = {"outcome": "readmitted", "protected": "sex", "goal": "tpr_gap<=0.2", "learners": "logistic"}
    return evenhand.mitigate(demo_cohort(3000), **options, remedies="none", jobs=1).model


@pytest.mark.parametrize("capacity", [None, "10%"])
@pytest.mark.parametrize("name", ["decisions.csv", "decisions.parquet"])
def test_parts_give_the_decisions_of_the_whole(model, name, capacity, tmp_path, monkeypatch):
    whole = model.predict(ROWS, keep="id", capacity=capacity)
    ROWS.write_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(reading, "PART_ROWS", 700)
    streamed = model.predict(tmp_path / "rows.parquet", keep="id", capacity=capacity, out=(out := tmp_path / name))
    written = pl.read_csv(out, schema=whole.table.schema) if name.endswith("csv") else pl.read_parquet(out)
    assert written.equals(whole.table)
    assert streamed.to_dict() == whole.to_dict()
    assert {each.name for each in tmp_path.iterdir()} == {"rows.parquet", name}


@pytest.mark.parametrize("name", ["decisions.csv", "decisions.parquet"])
def test_a_fault_in_a_late_part_leaves_the_earlier_file(model, name, tmp_path, monkeypatch):
    (out := tmp_path / name).write_text("earlier")
    monkeypatch.setattr(reading, "PART_ROWS", 700)
    faulty = ROWS.with_columns(ROWS["lab_index"].scatter(range(2800, 3000), -999))
    with pytest.raises(evenhand.EvenhandError, match=r"'lab_index' .* often holds -999"):
        model.predict(faulty.lazy(), out=out)
    assert out.read_text() == "earlier"


def test_decisions_are_not_written_into_the_folder_that_is_read(model, tmp_path):
    ROWS.write_parquet(tmp_path / "rows.parquet")
    with pytest.raises(evenhand.EvenhandError, match="input folder"):
        model.predict(tmp_path, out=tmp_path / "decisions.parquet")
