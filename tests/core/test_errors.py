import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand import EvenhandError
from evenhand.core.errors import quoted
from tests.support import run


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Lower --min-group.", "Lower min_group=."),
        ("Say which, as in --positive '<30'", "Say which, as in positive='<30'"),
        ("Use --bins, or give --bins 2020 pressure=none", 'Use bins=, or give bins="2020 pressure=none"'),
        ("--merge names 'A' twice, as in --merge g=A+B", "merge= names 'A' twice, as in merge=\"g=A+B\""),
        ("A person's id goes in --cluster, not a group's.", "A person's id goes in cluster=, not a group's."),
        ("--threshold 0.25 is off, as is --threshold 7.5%.", 'threshold=0.25 is off, as is threshold="7.5%".'),
        ("Leave out --intersect, or --cluster none.", 'Leave out intersect=True, or cluster="none".'),
        ("Name them, such as --protected race,sex", 'Name them, such as protected="race,sex"'),
        ("Say: --time-unit hours | days", 'Say: time_unit="hours" | "days"'),
    ],
)
def test_python_shows_keywords(flags, keywords):
    error = pickle.loads(pickle.dumps(EvenhandError(flags)))
    assert (str(error), error.with_flags) == (keywords, flags)


@given(st.lists(st.sampled_from([" --seed", "--out ", "'", '"', "\\", " ", "a", "\n"]), max_size=7).map("".join))
def test_a_quoted_value_is_never_altered(value):
    error = EvenhandError(f"One's {quoted(value)} and {quoted(value)} need --missing, or --positive {quoted(value)}")
    assert str(error) == f"One's {quoted(value)} and {quoted(value)} need missing=, or positive={quoted(value)}"


def test_each_caller_reads_its_own_words(tmp_path):
    (file := tmp_path / "rows.csv").write_text("y,d,g\n" + "NO,1,a\n<30,0,b\n" * 20)
    assert "--positive '" in run("audit", file, "--outcome", "y", "--decision", "d", "--protected", "g").err
    with pytest.raises(EvenhandError, match="as in positive='"):
        evenhand.audit(file, outcome="y", decision="d", protected="g")
