"""What importing and using the simulator leaves untouched, and how it is found."""

import inspect
import runpy
import tomllib
from importlib.metadata import EntryPoint

import nengo
from numpy.testing import assert_equal
from support.networks import RULES, base_network, learn_with, stock_data
from support.paths import ROOT
from support.processes import run_python

import cholup.nengo


def test_public_names():
    assert [name for name in vars(cholup.nengo) if not name.startswith("_")] == ["Simulator"]
    added = set(dir(cholup.nengo.Simulator)) - set(dir(nengo.Simulator))
    assert {name for name in added if not name.startswith("_")} == {"acceleration"}


def test_takes_nengos_arguments():
    ours, theirs = (inspect.signature(kind).parameters.values() for kind in (cholup.nengo.Simulator, nengo.Simulator))
    assert [(p.name, p.default, p.kind) for p in ours] == [(p.name, p.default, p.kind) for p in theirs]


def test_entry_point():
    backends = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]["nengo.backends"]
    assert EntryPoint("cholup", backends["cholup"], "nengo.backends").load() is cholup.nengo.Simulator


def test_without_nengo_the_error_names_the_extra(tmp_path):
    code = """
        sys.modules["nengo"] = None
        try:
            import cholup.nengo
        except ImportError as error:
            print(error)
    """
    assert "cholup[nengo]" in run_python(code, tmp_path)


def test_nengos_registries_and_classes_are_untouched(tmp_path):
    code = """
        import nengo
        from nengo.builder import Builder, Model, learning_rules, optimizer

        nengo.rc["decoder_cache"]["enabled"] = "False"

        def snapshot():
            spaces = map(vars, (nengo, nengo.Simulator, Builder, Model, learning_rules))
            return [dict(each) for each in (Builder.builders, optimizer.OpMerger.mergers, *spaces)]

        before = snapshot()
        import cholup.nengo

        with nengo.Network() as net:
            ensemble = nengo.Ensemble(10, 1)
            nengo.Connection(ensemble, ensemble, learning_rule_type=nengo.PES())
        with cholup.nengo.Simulator(net, progress_bar=False) as sim:
            sim.step()
        assert snapshot() == before
    """
    run_python(code, tmp_path)


def test_stock_nengo_runs_the_same_network_as_before():
    net = base_network()
    for name in RULES:
        learn_with(net, name)
    before = stock_data(net, optimize=False)
    with cholup.nengo.Simulator(net) as ours, nengo.Simulator(net) as theirs:
        ours.run_steps(5)
        assert all(type(op).__module__.startswith("nengo.") for op in theirs.model.operators)
        assert_equal(stock_data(net, optimize=False), before)


def test_example_plots_falling_errors(tmp_path):
    example = runpy.run_path(str(ROOT / "docs" / "examples" / "nengo_learning_curve.py"))
    curves = example["learning_curves"]()
    assert set(curves) == {"PES", "RLS"}
    for errors in curves.values():
        assert errors[-1] < 0.15  # an output that stayed at zero would score 0.6
        assert errors[-1] < errors[0]
    example["plot"](curves, tmp_path / "curve.png")
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
