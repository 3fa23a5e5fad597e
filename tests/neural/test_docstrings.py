import doctest
import inspect

import pytest

from evenhand import neural

FUNCTIONS = [name for name in neural.__all__ if inspect.isfunction(getattr(neural, name))]


@pytest.mark.parametrize("name", [*FUNCTIONS, "Training"])
def test_every_parameter_is_described(name):
    public = getattr(neural, name)
    described = [line.partition(":")[0].split(", ") for line in inspect.getdoc(public).splitlines()]
    assert set(inspect.signature(public).parameters) <= {name for names in described for name in names}


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"save_network"}))
def test_the_example_runs(name):
    example = doctest.DocTestParser().get_doctest(getattr(neural, name).__doc__, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
