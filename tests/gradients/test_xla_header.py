"""The kernels' own declarations of XLA's structs agree with the header that jaxlib ships."""

import os
import shlex
import subprocess

import jax
from support.paths import ROOT

HEAD = {"bytes": "struct_size", "extension": "extension_start"}
# For each of our structs and theirs, our fields and theirs.
FIELDS = {
    ("XlaVersion", "Api_Version"): HEAD | {"major": "major_version", "minor": "minor_version"},
    ("XlaMetadata", "Metadata"): {"bytes": "struct_size", "version": "api_version", "traits": "traits"},
    ("XlaQuestion", "Metadata_Extension"): {
        "bytes": "extension_base.struct_size",
        "kind": "extension_base.type",
        "next": "extension_base.next",
        "metadata": "metadata",
    },
    ("XlaComplaint", "Error_Create_Args"): HEAD | {"message": "message", "code": "errc"},
    ("XlaApi", "Api"): HEAD | {"version": "api_version", "complain": "XLA_FFI_Error_Create"},
    ("XlaBuffer", "Buffer"): HEAD | {"dtype": "dtype", "data": "data", "rank": "rank", "shape": "dims"},
    ("XlaBuffers", "Args"): HEAD | {"count": "size", "kinds": "types", "each": "args"},
    ("XlaBuffers", "Rets"): HEAD | {"count": "size", "kinds": "types", "each": "rets"},
    ("XlaCall", "CallFrame"): HEAD | {"api": "api", "stage": "stage", "inputs": "args", "outputs": "rets"},
}
CONSTANTS = {
    "Extension_Metadata": "XLA_ASKS_METADATA",
    "ArgType_BUFFER": "XLA_IS_BUFFER",
    "RetType_BUFFER": "XLA_IS_BUFFER",
    "Error_Code_INVALID_ARGUMENT": "XLA_INVALID_ARGUMENT",
    "Error_Code_RESOURCE_EXHAUSTED": "XLA_RESOURCE_EXHAUSTED",
    "DataType_PRED": "XLA_BOOL",
    "DataType_S8": "XLA_INT8",
    "DataType_F32": "XLA_FLOAT32",
    "DataType_F64": "XLA_FLOAT64",
    "API_MAJOR": "0",
}


def claims():
    for (ours, theirs), fields in FIELDS.items():
        for our_field, their_field in fields.items():
            yield f"offsetof({ours}, {our_field}) == offsetof(XLA_FFI_{theirs}, {their_field})"
            yield f"sizeof((({ours} *)0)->{our_field}) == sizeof(((XLA_FFI_{theirs} *)0)->{their_field})"
    for theirs, ours in CONSTANTS.items():
        yield f"(int){ours} == (int)XLA_FFI_{theirs}"


def test_offsets_sizes_and_constants():
    lines = ['#include "xla.h"', '#include "xla/ffi/api/c_api.h"']
    lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims()]
    folders = [f"-I{ROOT / 'cholup/_cpu/kernels/machine'}", f"-I{jax.ffi.include_dir()}"]
    command = [*shlex.split(os.environ.get("CC", "cc")), "-fsyntax-only", *folders, "-x", "c", "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
