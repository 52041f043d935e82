"""The kernel files share one Cython scope, so only this test keeps each folder to the names that it may use."""

import re
from pathlib import Path

import pytest

KERNELS = Path(__file__).resolve().parents[2] / "cholup" / "_cpu" / "kernels"
LAYERS = ["machine", "layout", "algebra"]  # lowest first; every other folder is a family, above them all
TUNING = Path("machine/tuning.pxi")


def read_code(path):
    return re.sub(r'(?s:""".*?""")|"[^"\n]*"|#.*', "", path.read_text("utf-8"))


CODE = {path.relative_to(KERNELS): read_code(path) for path in sorted(KERNELS.glob("*/**/*.pxi"))}


def defined_names(code):
    """Functions, types and variables at the top level, members of enums, and whatever a header declares."""
    names = re.findall(r"^(?:cdef|cpdef|def) (?!enum:|extern)[^(=:\n]*?(\w+) *[(=:]", code, re.M)
    names += re.findall(r"^ctypedef .*?\(\*(\w+)\)", code, re.M)
    for body in re.findall(r"^cdef (?:enum|extern).*\n((?: .*\n|\n)+)", code, re.M):
        names += re.findall(r"^ [^(=:\n]*?(\w+) *(?:[(=]|$)", body, re.M)
    return set(names)


def used_names(code):
    """Every name but fields and a header's parameters. A local variable counts, so it may not borrow a distant name."""
    code = re.sub(r"^cdef extern .*\n(?: .*\n|\n)+", "", code, flags=re.M)
    for fields in re.findall(r"^cdef struct .*\n((?: .*\n)+)", code, re.M):
        code = code.replace(fields, re.sub(r"\w+(?=[,[]| *\n)", "", fields), 1)
    return set(re.findall(r"(?<![.\w])[A-Za-z_]\w*", code))


HOMES = {name: path for path, code in CODE.items() for name in defined_names(code)}


def may_use(user, home):
    if user.parent == home.parent:
        return True
    if user.parent.name in LAYERS:
        return home.parent.name in LAYERS[: LAYERS.index(user.parent.name)]
    return home.parent.name in LAYERS or home.name == "entry.pxi"


def test_every_kind_of_definition_is_found():
    assert {"update", "max_threads", "run", "Task", "Stack", "Access", "BY_ROWS", "cache_ways", "LANES"} <= set(HOMES)


@pytest.mark.parametrize("path", CODE, ids=Path.as_posix)
def test_file_uses_only_what_its_folder_may(path):
    used = used_names(CODE[path]) & set(HOMES)
    assert {name: HOMES[name].as_posix() for name in used if not may_use(path, HOMES[name])} == {}


def test_every_tuning_constant_is_used():
    used = set().union(*(used_names(code) for path, code in CODE.items() if path != TUNING))
    used |= used_names(re.sub(r"\w+ =", "", CODE[TUNING]))
    assert defined_names(CODE[TUNING]) - used == set()


def test_every_folder_says_what_it_holds():
    assert [path for path in CODE if len(path.parts) != 2 or not (KERNELS / path.parent / "README.md").is_file()] == []
