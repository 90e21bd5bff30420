"""The examples in the manual, the README and the docstrings run."""

import doctest
import re
from pathlib import Path

import pytest
import tenloom as tl

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    names = {}
    for example in examples:
        if "import torch" in example:
            pytest.importorskip("torch")
        exec(example, names)


def test_the_packages_own_example_runs():
    assert doctest.testmod(tl) == (0, 3)


@pytest.mark.parametrize("module", [tl, tl.linalg, tl.fft, tl.solve, tl.symmetric, tl.Array])
def test_every_function_has_a_docstring(module):
    assert [name for name, it in vars(module).items() if callable(it) and name[0] != "_" and not it.__doc__] == []
