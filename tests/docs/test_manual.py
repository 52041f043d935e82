"""The examples in docstrings, in the README and in the manual's pages give what they say."""

import ast
import doctest
import importlib
import re
from pathlib import Path

import pytest
from support.paths import ROOT

import cholup

PACKAGE = Path(cholup.__file__).parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# tests/gradients runs these, since they need PyTorch and JAX.
GRADIENT_PAGE = ROOT / "docs" / "gradients.md"
GRADIENT_MODULES = ["cholup.jax", "cholup.torch"]

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.name not in {"gpu.md", GRADIENT_PAGE.name} and PYTHON_BLOCK.search(page.read_text("utf-8"))
]
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    """A page's blocks run in order and share their names. They check themselves with ``assert``."""
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for block in PYTHON_BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback gives the page's line
        exec(compile(padding + block[1], page, "exec"), names)


@pytest.mark.parametrize("name", [name for name in MODULES if name not in GRADIENT_MODULES])
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, runner = importlib.import_module(name), doctest.DocTestRunner(verbose=False)
    # Public objects give `cholup` as their module, so doctest's own search would pass over some of them.
    source = Path(module.__file__).read_text("utf-8")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (docstring := ast.get_docstring(node)):
            line = node.body[0].lineno - 1
            runner.run(doctest.DocTestParser().get_doctest(docstring, dict(vars(module)), name, module.__file__, line))
    assert (runner.failures, runner.tries) == (0, source.count(">>> "))
