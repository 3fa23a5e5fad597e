import numpy as np
import pytest
from scipy.special import expit

from tests.support import audit

generator = np.random.default_rng(0)
OUTCOME, NOISE = generator.random(20_000) < 0.4, generator.normal(size=20_000)


@pytest.mark.parametrize(
    ("signal", "threshold", "words"), [(1, 0.5, []), (-1, 0.5, ["reversed"]), (5, 0.5, ["leaked"]), (1, 1, ["nobody"])]
)
def test_a_doubtful_score_is_named_and_never_passes(signal, threshold, words):
    data = {"y": OUTCOME, "s": expit(signal * (OUTCOME - 0.5) + NOISE), "g": np.arange(20_000) % 2}
    result = audit(data, threshold=threshold)
    assert all(word in warning for word, warning in zip(words, result["warnings"], strict=True))
    assert result["verdict"] == ("unclear" if words else "ok")
