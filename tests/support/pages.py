"""Arrays that border inaccessible memory."""

import ctypes
import mmap

import numpy as np


def fenced(values, at_end):
    """A copy of ``values`` that ends just before an inaccessible page, or starts just after one."""
    page = mmap.PAGESIZE
    room = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in [0, page + room]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    start = page + room - values.nbytes if at_end else page
    array = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array
