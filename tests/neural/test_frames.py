import numpy as np
import pandas as pd
import pytest

from evenhand import EvenhandError, neural

OPTIONS = neural.Training(epochs=1, passes=10)
X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"], index=np.arange(40)[::-1])


@pytest.mark.parametrize("name", ["inputs", "targets", "protected", "weights"])
def test_an_argument_in_another_order_is_refused(name):
    given = {"inputs": X, "targets": X.a > 0, "protected": X.b > 0, "weights": X.a.abs()}
    given[name] = given[name].sort_index()
    with pytest.raises(EvenhandError, match="different pandas indexes"):
        neural.fit_multitask(neural.Dense(), evaluation=X, options=OPTIONS, **given)
    if given.pop("protected").index.equals(X.index):
        with pytest.raises(EvenhandError, match="different pandas indexes"):
            neural.fit_single_task(neural.Dense(), options=OPTIONS, **given)


def test_a_network_knows_its_columns_also_when_saved(tmp_path):
    tuned = neural.fit_multitask(neural.Dense(), X, X.a > 0, X.b > 0, X, options=OPTIONS).tuned
    neural.save_network(tuned.network(0), tmp_path / "network")
    network, swapped = neural.load_network(tmp_path / "network"), X[["b", "a"]]
    assert np.array_equal(neural.predict(network, X).targets, tuned.predict(X.to_numpy()).targets[0])
    for call in [
        lambda: tuned.predict(swapped),
        lambda: neural.fit_single_task(neural.Dense(), X, X.a > 0, options=OPTIONS).predict(swapped),
        lambda: neural.predict(network, swapped),
        lambda: neural.saliency(network, swapped),
        lambda: neural.mc_dropout(network, swapped),
        lambda: neural.probe(network, X, X.b > 0, swapped),
        lambda: neural.fit_multitask(neural.Dense(), X, X.a > 0, X.b > 0, swapped, options=OPTIONS),
    ]:
        with pytest.raises(EvenhandError, match="another order"):
            call()
    with pytest.raises(EvenhandError, match="different pandas indexes"):
        neural.probe(network, X, (X.b > 0).sort_index(), X)
