"""A rule is saved and read back whole."""

import json
from pathlib import Path

import numpy as np
import pytest

from evenhand.policy.rules import GroupThreshold, RuleInputs, ThresholdByGroup, rule_from_dict

STORED = sorted((Path(__file__).parents[1] / "stored").glob("format*/models/*/model/model.json"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parents[1].name)
def test_a_stored_rule_is_written_again_as_it_was(path):
    for candidate in json.loads(path.read_text())["candidates"]:
        assert json.dumps(rule_from_dict(candidate["rule"]).to_dict()) == json.dumps(candidate["rule"])


def test_a_combination_of_groups_that_no_row_had_gets_the_common_threshold():
    rule = ThresholdByGroup((GroupThreshold("a & x", (0, 0), 0.2), GroupThreshold("b & y", (1, 1), None)), common=0.6)
    groups = [np.array([0, 0, 1, 0, 1]), np.array([0, 0, 1, 1, 0])]
    assert rule.apply(RuleInputs(np.array([0.2, 0.1, 1, 0.6, 0.5]), groups)).tolist() == [1, 0, 0, 1, 0]
