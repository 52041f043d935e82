"""Saving is atomic, and loading refuses what it cannot trust."""

import errno
import io
import json
import os
import pickle
import stat
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import builders, reference
from support.backends import CPU_BACKENDS, CpuBackend
from support.checks import assert_factor, assert_same_bits
from support.models import Hosted, Tracked, assert_same_readings, readings
from support.paths import FIXTURES, ROOT
from support.processes import run_python

import cholup
from cholup import CholeskyBank, RecursiveLeastSquares, StreamingCovariance

KINDS = [CholeskyBank, StreamingCovariance, RecursiveLeastSquares]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    """The file of a small model that has seen data."""
    model = StreamingCovariance(2, 3, window=4)
    model.update_many(np.arange(30.0).reshape(3, 5, 2) ** 2)
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def entries(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def rewrite(path, **changes):
    """Change entries: None removes one, and bytes are its raw content."""
    contents = entries(path) | changes
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in contents.items():
            if value is not None:
                with archive.open(f"{name}.npy", "w") as entry:
                    entry.write(value) if isinstance(value, bytes) else np.save(entry, value)


def with_settings(path, **changes):
    return json.dumps(json.loads(str(entries(path)["settings"])) | changes)


def header(shape, descr="<f8"):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": descr, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def assert_refused(path, reason):
    """The message names the file and gives that one reason."""
    with pytest.raises(ValueError) as caught:
        cholup.load(path)
    assert str(path) in str(caught.value)
    message = str(caught.value).replace(str(path), "")
    assert [word for word in ("damaged", "foreign", "newer") if word in message] == [reason]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["plain", "state.bin", "state.npz", "é" * 120])
def test_one_plain_npz_at_exactly_the_path(tmp_path, monkeypatch, kind, name):
    monkeypatch.chdir(tmp_path)
    kind(2).save(name)
    assert os.listdir(tmp_path) == [name]
    assert entries(name)["format_version"] == 3
    assert type(cholup.load(name)) is kind


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("batch", "dim"), [((), 3), ((2, 19), 3), ((0,), 3), ((2, 0), 1), ((2,), 0)])
def test_every_shape(tmp_path, kind, batch, dim):
    for settings in [{}] if kind is CholeskyBank else [{"ridge": 0.1}, {"window": 17}]:
        saved = kind(dim, batch, dtype=np.float32, **settings)
        saved.save(tmp_path / "file")
        for twin in (cholup.load(tmp_path / "file"), pickle.loads(pickle.dumps(saved))):
            assert (twin.dim, twin.batch, twin.dtype, repr(twin)) == (dim, batch, np.float32, repr(saved))


@pytest.mark.parametrize("reader", CPU_BACKENDS)
@pytest.mark.parametrize("family", ["many-small", "few"])
def test_opens_on_another_instruction_set(cpu_backend, monkeypatch, dtype, family, rng, tmp_path, reader):
    L, x = builders.problem(rng, *builders.FAMILY_SHAPES[family], dtype)
    CholeskyBank.from_factors(L).save(tmp_path / "first")
    CPU_BACKENDS[reader](monkeypatch)
    bank = cholup.load(tmp_path / "first")
    assert_same_bits(bank.factors(), L)
    bank.save(tmp_path / "second")
    assert_same_readings(entries(tmp_path / "second"), entries(tmp_path / "first"))
    bank.update(x)
    assert_factor(bank.factors(), reference.updated(L, x))


def test_other_byte_orders_and_compression(path):
    original = entries(path)
    with open(path, "wb") as file:
        np.savez_compressed(file, **{k: v.astype(v.dtype.newbyteorder(), order="F") for k, v in original.items()})
    cholup.load(path).save(path)
    assert_same_readings(entries(path), original)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_previous_file(path, monkeypatch, step, error):
    def fail(*_):
        raise error

    before = path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(os, step, fail)
        CholeskyBank(5).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_a_write_that_runs_out_of_room_or_is_killed(path):
    before = path.read_bytes()
    code = """
        import errno, os, resource, cholup
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        try:
            cholup.CholeskyBank(30, 100).save("model.npz")
        except OSError as error:
            print(errno.errorcode[error.errno], *os.listdir(), flush=True)
        os.fsync = lambda _: os._exit(0)
        cholup.CholeskyBank(2).save("model.npz")
        print("survived")
    """
    assert run_python(code, path.parent, PYTHONDONTWRITEBYTECODE="1") == "EFBIG model.npz"
    assert path.read_bytes() == before


@posix_only
def test_links_and_permissions_are_kept(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    path.chmod(0o640)
    CholeskyBank(5).save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
    assert cholup.load(path).dim == 5


@posix_only
def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    for name in ["pipe", "folder"]:
        with pytest.raises(OSError, match=name):
            CholeskyBank(2).save(tmp_path / name)
    assert (tmp_path / "pipe").is_fifo()
    assert sorted(os.listdir(tmp_path)) == ["folder", "pipe"]


def test_bad_paths_and_devices(path):
    for call in (CholeskyBank(2).save, cholup.load):
        with pytest.raises(FileNotFoundError, match=r"absent.file"):
            call(path.parent / "absent" / "file")
        with pytest.raises(TypeError, match="path"):
            call(io.BytesIO())
    with pytest.raises(ValueError, match=r"^device"):
        cholup.load(path, device="tpu")


def test_truncated_anywhere(path):
    whole = path.read_bytes()
    for size in [*range(6), *range(6, len(whole), 41), len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert_refused(path, "damaged")


def test_a_flipped_bit_is_refused_or_harmless(path):
    whole, expected, refused = path.read_bytes(), pickle.dumps(cholup.load(path)), 0
    for place in range(0, len(whole), 17):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ (1 << place % 8)]) + whole[place + 1 :])
        try:
            assert pickle.dumps(cholup.load(path)) == expected
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > len(whole) / 17 / 2


def test_a_flipped_bit_deep_in_a_large_entry(path):
    CholeskyBank(30, 200).save(path)
    whole = bytearray(path.read_bytes())
    whole[len(whole) // 2] ^= 1
    path.write_bytes(whole)
    assert_refused(path, "damaged")


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"dim,batch\n2,3\n"),
        lambda file: pickle.dump(CholeskyBank(2), file),
        lambda file: np.save(file, np.eye(2)),
        lambda file: np.savez(file),
        lambda file: np.savez(file, L=np.eye(2)),
        lambda file: np.savez(file, format_version=1, L=np.eye(2)),
    ],
    ids=["text", "pickle", "npy", "empty npz", "other npz", "other versioned npz"],
)
def test_foreign(path, write):
    with open(path, "wb") as file:
        write(file)
    assert_refused(path, "foreign")


def test_newer_whatever_else_it_holds(path):
    rewrite(path, format_version=4, settings=None, triangles=b"something new")
    assert_refused(path, "newer")


def test_every_entry_is_needed_and_checked(path):
    whole, original = path.read_bytes(), entries(path)
    for name in original.keys() - {"format_version", "kind"}:
        value = original[name]
        for wrong in [None, value[None], np.zeros(value.shape, np.float32), b"", header(value.shape, value.dtype.str)]:
            path.write_bytes(whole)
            rewrite(path, **{name: wrong})
            assert_refused(path, "damaged")


@pytest.mark.parametrize(
    "changes",
    [
        *({"format_version": value} for value in [0, 1.0, "1", [1]]),
        *({"settings": value} for value in ["{", "{}", "[]", "null"]),
        *({"position": np.array([0, value, 0], np.int64)} for value in [-1, 4]),
        {"kind": "Other"},
        {"kind": "RecursiveLeastSquares"},
    ],
    ids=str,
)
def test_invalid_entries(path, changes):
    rewrite(path, **changes)
    assert_refused(path, "damaged")


@pytest.mark.parametrize(
    "changes",
    [{"dim": -2}, {"dim": "2"}, {"forgetting": 2}, {"window": 0}, {"dtype": "object"}, {"batch": [3.0]}]
    + [{"labels": labels} for labels in (["a"], ["a", "a"], "ab", ["a", 1], [True, False])]
    + [{"target_labels": ["a"]}],
    ids=str,
)
def test_invalid_settings(path, changes):
    rewrite(path, settings=with_settings(path, **changes))
    assert_refused(path, "damaged")


@pytest.mark.parametrize("lie", ["dim", "batch", "window", "header", "both", "text"])
def test_declared_sizes_are_checked_before_allocating(path, lie):
    many = 10**7
    changes = {
        "dim": {"settings": with_settings(path, dim=10**4)},
        "batch": {"settings": with_settings(path, batch=[many])},
        "window": {"settings": with_settings(path, window=many)},
        "header": {"triangles": header((many, 3)) + bytes(72)},
        "both": {"settings": with_settings(path, batch=[many]), "triangles": header((many, 3)) + bytes(72)},
        "text": {"settings": header((), f"<U{many}") + bytes(72)},
    }
    rewrite(path, **changes[lie])
    tracemalloc.start()
    try:
        assert_refused(path, "damaged")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


class LeavesAMark:
    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_nothing_is_unpickled(path):
    rewrite(path, settings=np.array(LeavesAMark(path.with_name("mark")), object))
    assert_refused(path, "damaged")
    assert not path.with_name("mark").exists()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol(path, protocol):
    model = cholup.load(path)
    twin = pickle.loads(pickle.dumps(model, protocol))
    assert_same_readings(readings(Hosted(CpuBackend, twin)), readings(Hosted(CpuBackend, model)))


def test_read_only_out_of_band_buffers(path):
    model, buffers = cholup.load(path), []
    saved = pickle.dumps(model, 5, buffer_callback=buffers.append)
    twin = pickle.loads(saved, buffers=[bytes(buffer) for buffer in buffers])
    for each in (model, twin):
        each.update(np.ones((3, 2)))
    assert_same_bits(twin.covariance(), model.covariance())


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_newer_pickle_is_refused(kind):
    state = kind(2).__getstate__()
    state["format_version"] += 1
    with pytest.raises(ValueError, match="newer"):
        kind.__new__(kind).__setstate__(state)


# These files are never written again: a new format gets new files and new tests beside them.
FORMAT_1_MODELS = {
    "covariance_format_1.npz": ("covariance-forgetting", np.float32),
    "covariance_window_format_1.npz": ("covariance-window", np.float64),
    "least_squares_format_1.npz": ("regression-fading-ridge", np.float64),
    "least_squares_window_format_1.npz": ("regression-window", np.float32),
    "least_squares_format_1.pickle": ("regression-ridge", np.float64),
}


def as_in_format_1(backend, name):
    """The history of the model in that file."""
    variant, dtype = FORMAT_1_MODELS[name]
    tracked = Tracked.variant(backend, variant, 2, 2, dtype=dtype)
    rows = (np.arange(23 * 2 * tracked.width) ** 3 % 101 / 32 - 1.5).reshape(23, 2, -1)
    for step, sample in enumerate(rows):
        tracked.update(sample, weight=1 + step % 3, mask=[True, step % 5 != 0])
    return tracked


@pytest.mark.parametrize("name", FORMAT_1_MODELS)
def test_models_in_format_1_open(cpu_backend, rng, name):
    tracked, file = as_in_format_1(cpu_backend, name), FIXTURES / name
    model = cholup.load(file) if file.suffix == ".npz" else pickle.loads(file.read_bytes())
    assert repr(model) == repr(tracked.model.model)
    tracked.model = Hosted(cpu_backend, model)
    tracked.check()
    for count in [1, 12, 5]:
        tracked.feed(rng, count).check()


def hard_rows(name, count):
    """The float32 rows, one by one, of the regression in that file."""
    steps = np.arange(count)
    a, b, noise = (steps * k % m / m - 0.5 for k, m in [(37, 101), (53, 97), (29, 89)])
    columns, coef = {
        "collinear": ([a, b, a + b], [1, 2, 3]),
        "years": ([1 + 0 * a, 2000 + steps % 25], [-990, 0.5]),
        "silent": ([a, b * (steps < 50), 1 + 0 * a], [1, 2, 3]),
    }[name]
    X = np.stack(columns, axis=1)
    return X.astype(np.float32), (X @ coef + noise / 10).astype(np.float32)


@pytest.mark.parametrize(("name", "count"), [("collinear", 110_000), ("years", 1000), ("silent", 3000)])
def test_float32_in_format_1_neither_gains_nor_loses_rank(cpu_backend, tmp_path, name, count):
    model, (X, y) = cholup.load(FIXTURES / f"{name}_format_1.npz"), hard_rows(name, 2 * count)
    for seen, more in [(count, 1), (count + 1, count - 1), (2 * count, 0)]:
        roots = model.forgetting ** (np.arange(seen)[::-1] / 2)
        expected = np.linalg.lstsq(roots[:, None] * X[:seen], roots * y[:seen], rcond=1e-6 * (name != "years"))[0]
        assert (model.rank, model.n_samples) == (2, seen)
        assert model.coef == pytest.approx(expected, rel=1e-3, abs=1e-6)  # the digits that float32 state had kept
        model.update_many(X[seen : seen + more], y[seen : seen + more])
        model.save(tmp_path / "model")
        model = cholup.load(tmp_path / "model")


def test_fractional_weights_and_empty_items_in_format_1(cpu_backend):
    # Items saw 1, 2, 4 with the float32 weights .1, .2, .7, with .5, 1.5, 2, with zeros, and masked.
    model = cholup.load(FIXTURES / "fractional_format_1.npz")
    assert model.covariance().ravel() == pytest.approx([np.nan, 1.8125, np.nan, np.nan], nan_ok=True)
    model.update_many([[[1], [3]]], mask=[[0], [0], [1], [1]])
    assert model.covariance().ravel() == pytest.approx([np.nan, 1.8125, 2, 2], nan_ok=True)


FORMAT_2 = {
    "bank_format_2.npz": lambda: CholeskyBank(2, 2, init=0.5, dtype=np.float32),
    "covariance_format_2.npz": lambda: StreamingCovariance(2, 2, forgetting=0.9, weighting="reliability"),
    "covariance_window_format_2.npz": lambda: StreamingCovariance(2, 2, window=19, ridge=0.5, dtype=np.float32),
    "least_squares_format_2.npz": lambda: RecursiveLeastSquares(2, 2, forgetting=0.9, ridge=[0, 2], ridge_fades=True),
    "least_squares_window_format_2.npz": lambda: RecursiveLeastSquares(2, 2, window=19, rcond=1e-9),
    "least_squares_format_2.pickle": lambda: RecursiveLeastSquares(2, 2, ridge=0.5, weighting="reliability"),
}


def fed_as_in_format_2(holder):
    rows = (np.arange(23 * 2 * 3) ** 3 % 101 / 32 - 1.5).reshape(23, 2, 3)
    for step, sample in enumerate(rows):
        y = [sample[:, 2]] if isinstance(holder, RecursiveLeastSquares) else []
        own = {"forgetting": 0.5} if step == 20 and getattr(holder, "forgetting", 1) < 1 else {}
        frame = pd.DataFrame(sample[:, :2], columns=["a", "b"])
        holder.update(frame, *y, weight=step % 4 / 2, mask=[True, step % 5 != 0], **own)
    return holder


@pytest.mark.parametrize("name", FORMAT_2)
def test_format_2_opens_and_continues(cpu_backend, name):
    file, fresh = FIXTURES / name, fed_as_in_format_2(FORMAT_2[name]())
    saved = cholup.load(file) if file.suffix == ".npz" else pickle.loads(file.read_bytes())
    for _ in range(2):
        actual, expected = saved.__getstate__(), fresh.__getstate__()
        assert actual["settings"] == expected["settings"] and actual["arrays"].keys() == expected["arrays"].keys()
        if "samples" in actual["arrays"]:  # a sample of weight zero counts for nothing, whatever a file holds there
            actual["arrays"]["samples"] *= actual["arrays"]["weights"][..., None] != 0
        for entry, array in expected["arrays"].items():
            if entry.endswith("roundings"):  # format 2 also counted the samples of weight zero
                assert (actual["arrays"][entry] >= array).all()
                continue
            limit = 100 * np.finfo(np.result_type(array, np.float32)).eps * max(1, np.abs(array).max())
            assert np.abs(actual["arrays"][entry] - array).max() <= limit, entry
        saved, fresh = fed_as_in_format_2(saved), fed_as_in_format_2(fresh)


def test_the_manual_names_every_entry():
    page = (ROOT / "docs" / "files.md").read_text("utf-8")
    for make in FORMAT_2.values():
        assert all(f"`{name.removeprefix('suffix_')}`" in page for name in make().__getstate__()["arrays"])


def test_a_bank_in_format_1_opens(cpu_backend):
    bank = cholup.load(FIXTURES / "bank_format_1.npz")
    assert (bank.dim, bank.batch, bank.dtype) == (3, (2, 9), np.float32)

    # It was CholeskyBank(3, (2, 9), init=0.5, dtype=np.float32) after one update with this x.
    start, x = 0.5 * builders.identities((2, 9), 3, np.float32), np.arange(54.0).reshape(2, 9, 3) / 64 - 0.25
    assert_factor(bank.factors(), reference.updated(start, x))
    bank.reset()
    assert_same_bits(bank.factors(), start)


def test_a_path_that_names_a_folder_is_refused(tmp_path):
    with pytest.raises(IsADirectoryError, match="path must name a file"):
        cholup.CholeskyBank(2).save(f"{tmp_path}/missing/")
    assert not list(tmp_path.iterdir())


def test_a_variable_that_format_2_gave_up_is_absent_until_it_returns():
    """The fit was of y = x·[1, 2, 3], with the third feature silent for 720 rows at a forgetting of 0.9."""
    model = cholup.load(FIXTURES / "given_up_format_2.npz")
    assert model.rank == 2
    np.testing.assert_allclose(model.coef, [1, 2, 0], rtol=1e-12)
    model.update([1.0, 0.0, 1.0], 6.0)
    np.testing.assert_allclose(model.coef, [1, 2, 5], rtol=1e-12)
