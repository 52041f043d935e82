"""The stubs of the compiled modules say what those modules hold. tests/type_hints covers the public signatures."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cholup
from cholup._cpu import loader

PACKAGE = Path(cholup.__file__).parent


def test_package_is_marked_as_typed():
    assert (PACKAGE / "py.typed").is_file()


def test_features_pass_stubtest(tmp_path):
    # A bare copy of the stub, so that mypy need not read the whole package and NumPy.
    stubs = tmp_path / "stubs" / "cholup" / "_cpu"
    stubs.mkdir(parents=True)
    (stubs / "_features.pyi").write_bytes((PACKAGE / "_cpu" / "_features.pyi").read_bytes())
    for folder in stubs, stubs.parent:
        (folder / "__init__.pyi").touch()
    (tmp_path / "mypy.ini").write_text("[mypy]\nmypy_path = stubs\n")
    (tmp_path / "allowed").write_text("(cholup._cpu._features.__test__)?\n")  # Cython adds it, for doctest
    options = ["--mypy-config-file=mypy.ini", "--allowlist=allowed"]
    command = [sys.executable, "-m", "mypy.stubtest", *options, "cholup._cpu._features"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_kernels_match_their_protocol(cpu_backend, any_dtype):
    """stubtest cannot pair one protocol with many modules, and their functions carry no signature, so ask them."""
    module = loader.active.kernels_for(any_dtype)
    stub = ast.parse((PACKAGE / "_cpu" / "kernels.pyi").read_text("utf-8"))
    methods = {
        node.name: [argument.arg for argument in node.args.args[1:]]
        for protocol in stub.body
        if isinstance(protocol, ast.ClassDef) and (any_dtype.kind == "f" or protocol.name != "Kernels")
        for node in protocol.body
        if isinstance(node, ast.FunctionDef)
    }
    functions = {name for name, value in vars(module).items() if callable(value) and not name.startswith("_")}
    assert functions == set(methods)

    for name, parameters in methods.items():
        function, count = getattr(module, name), len(parameters)
        # Each of these calls is refused before the function's body, which would trust its arguments.
        with pytest.raises(TypeError, match=f"(exactly|at most) {count} positional" if count else "no arguments"):
            function(*[None] * (count + 1))
        for position, parameter in enumerate(parameters):
            with pytest.raises(TypeError, match=f"multiple values for (keyword )?argument '{parameter}'"):
                function(*[None] * (position + 1), **{parameter: None})


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("protocol", ["Engine", "Roller"])
def test_the_models_classes_match_their_protocols(cpu_backend, dtype, protocol):
    stub = ast.parse((PACKAGE / "_cpu" / "models.pyi").read_text("utf-8"))
    (stub,) = [node for node in stub.body if isinstance(node, ast.ClassDef) and node.name == protocol]
    methods = {node.name: node.args.args[1:] for node in ast.walk(stub) if isinstance(node, ast.FunctionDef)}
    kind = getattr(loader.active.models_for(np.dtype(dtype)), protocol)
    assert {name for name in vars(kind) if not name.startswith("_")} == methods.keys() - {"__init__"}
    for name, parameters in methods.items():
        for position, parameter in enumerate(parameters):
            with pytest.raises(TypeError, match=f"multiple values for (keyword )?argument '{parameter.arg}'"):
                getattr(kind.__new__(kind), name)(*[None] * (position + 1), **{parameter.arg: None})
