"""What happens at import, and across a fork."""

import os

import pytest
from support.processes import run_python

from cholup._cpu import loader


def test_cholup_imports_neither_framework(tmp_path):
    assert run_python("import cholup; print({'torch', 'jax'} & set(sys.modules))", tmp_path) == "set()"


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_missing_framework_names_its_extra(tmp_path, name):
    code = f"""
        sys.modules["{name}"] = None
        try:
            import cholup.{name}
        except ModuleNotFoundError as error:
            print(error)
    """
    assert f"cholup[{name}]" in run_python(code, tmp_path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("order", ["torch, cholup", "cholup, torch"])
def test_forked_workers_after_the_parent_used_threads(tmp_path, order):
    code = f"""
        import {order}, cholup.torch

        def work(_=None):
            x = torch.full((300_000, 1), 4.0, requires_grad=True)
            result = cholup.torch.update(torch.full((300_000, 1, 1), 3.0), x)
            result.sum().backward()
            return bool((result == 5).all()) and torch.allclose(x.grad, torch.tensor(0.8))

        assert work() and work()
        print(list(torch.utils.data.DataLoader(
            range(2), num_workers=2, collate_fn=work, multiprocessing_context="fork", timeout=60
        )), work())
    """
    assert run_python(code, tmp_path, OMP_NUM_THREADS="2") == "[True, True] True"


@pytest.mark.parametrize("isa", loader.available_isas()[1:])
def test_jax_on_the_other_instruction_sets(tmp_path, isa):
    code = """
        import jax, numpy as np, cholup.jax
        from types import SimpleNamespace
        from support.derivatives import check_masked

        def run(function, *arrays):
            return jax.tree.map(np.asarray, jax.jit(function)(*arrays))

        framework = SimpleNamespace(calls=cholup.jax, jvp=jax.jvp, vjp=jax.vjp, run=run)
        check_masked(framework, np.random.default_rng(0), (19,), 9, 1, np.float32)
        check_masked(framework, np.random.default_rng(0), (), 21, 3, np.float64)
    """
    path = os.pathsep.join([os.path.dirname(os.path.dirname(__file__)), os.environ.get("PYTHONPATH", "")])
    run_python(code, tmp_path, CHOLUP_ISA=isa, JAX_ENABLE_X64="1", PYTHONPATH=path)
