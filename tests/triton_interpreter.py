"""Runs the GPU forms on NumPy arrays. Triton picks its interpreter at import, so this is a script.

Usage: TRITON_INTERPRET=1 python triton_interpreter.py CALLS.pickle RESULTS.pickle

A call is a form of `_triton_pairs` or `_triton_rows`, with its arrays and its options.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from elicit_jax.kernels import _triton, _triton_pairs, _triton_rows


def pointer(array):
    kind = tl.pointer_type(getattr(tl, array.dtype.name))
    return tl.tensor(TensorHandle(np.array([array.ctypes.data], np.uint64), kind), kind)


def launch(kernel, arrays, shapes, programs, warps, constants):
    inputs = [np.array(array, order="C") for array in arrays]
    # More room than the kernel may write to, to show that it does not.
    outputs = [np.full((shape[0] + 1, *shape[1:]), 7, inputs[0].dtype) for shape in shapes]
    with np.errstate(all="ignore"):
        kernel[(programs,)](*map(pointer, inputs + outputs), **constants)
    assert all((output[-1] == 7).all() for output in outputs)
    return [output[:-1] for output in outputs]


_triton.launch = launch
FORMS = {
    "crps": _triton_rows.crps,
    "tail_masses": _triton_rows.tail_masses,
    "radial": _triton_pairs.radial,
    "variogram": _triton_pairs.variogram,
}
calls = pickle.loads(Path(sys.argv[1]).read_bytes())
results = [FORMS[name](*arrays, **options) for name, arrays, options in calls]
Path(sys.argv[2]).write_bytes(pickle.dumps(results))
