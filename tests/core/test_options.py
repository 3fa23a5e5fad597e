import contextlib
import tomllib

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import EvenhandError
from evenhand.core.options.commands import AuditOptions, MitigateOptions, ScanOptions, StudyOptions
from evenhand.core.plan import plan_text, read_plan

COLUMNS = {"outcome": "y", "protected": "g"}
VALID = {
    AuditOptions: COLUMNS | {"score": "s"},
    ScanOptions: COLUMNS,
    StudyOptions: COLUMNS,
    MitigateOptions: COLUMNS | {"goal": "tpr_gap<=0.05"},
}
pieces = st.sampled_from(
    [*'=,+"<>%.-e \n\0', "g", "1", "0.5", "nan", "inf", "1e999", "..", "<=", ">=", "tpr_gap", "dir", "min_tpr", "none"]
)
texts = st.lists(pieces, max_size=6).map("".join) | st.text(max_size=8)
values = st.recursive(
    texts | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=5,
)


@pytest.mark.parametrize("kind", VALID)
@settings(max_examples=400)
@given(data=st.data())
def test_any_value_is_refused_clearly_or_survives_a_plan(kind, data):
    name = data.draw(st.sampled_from([name for name, each in kind.declarations().items() if each.saved]))
    try:
        options = kind.parsed(VALID[kind] | {name: data.draw(values)})
    except EvenhandError:
        return
    planned = tomllib.loads(plan_text(options))
    del planned["format"], planned["command"]
    assert kind.parsed({}, planned).to_dict() == options.to_dict()


@settings(max_examples=200)
@given(
    st.binary(max_size=40)
    | st.dictionaries(st.sampled_from(["format", "command", "bins", "x"]), values).map(tomli_w.dumps).map(str.encode)
)
def test_a_damaged_plan_raises_only_the_products_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "plan.toml"
    path.write_bytes(content)
    with contextlib.suppress(EvenhandError):
        assert AuditOptions.parsed(VALID[AuditOptions], read_plan(path, "audit")).outcome == "y"


@pytest.mark.parametrize(
    ("line", "message"),
    [("format = 3", "Upgrade"), ('command = "study"', "study"), ('scheduler = "tcp://127.0.0.1:1"', "cannot set")],
)
def test_a_newer_or_foreign_plan_is_refused(tmp_path, line, message):
    (tmp_path / "plan.toml").write_text(line)
    with pytest.raises(EvenhandError, match=message):
        AuditOptions.parsed(VALID[AuditOptions], read_plan(tmp_path / "plan.toml", "audit"))


def test_typed_and_python_forms_are_one():
    typed = {"bins": "age=70,40", "merge": ["g=80++70s"], "reference": "g=a,age=<=40", "capacity": "10%"}
    python = {"bins": {"age": [40, 70]}, "merge": {"g": ["80+", "70s"]}, "reference": {"g": "a", "age": "<=40"}}
    base = VALID[AuditOptions]
    assert AuditOptions.parsed(base | typed) == AuditOptions.parsed(base | python | {"capacity": 0.1})
