"""Elementwise primitives on registers, with XLA's results wherever LLVM's would be undefined."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ._code import BOOL, Code, Register, UnsupportedError, scalar_type
from ._elementary import ELEMENTARY
from ._graph import Graph, graph_of

Rule = Callable[..., Register]
"""Takes the code and a register for each argument."""


def _by_kind(floating: str, signed: str, unsigned: str = "") -> Rule:
    def rule(code: Code, a: Register, b: Register) -> Register:
        opcode = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return code.binary(opcode, a, b)

    return rule


def _product(code: Code, a: Register, b: Register) -> Register:
    if a.dtype.kind != "f":
        return code.binary("mul", a, b)
    return code.binary("fmul contract", a, b)._replace(factors=(a, b))


def _sum(code: Code, a: Register, b: Register) -> Register:
    # XLA too drops a term of 0, although -0 + 0 is 0.
    for constant, other in ((a, b), (b, a)):
        if constant.is_constant and constant.name in ("0", "0x0000000000000000"):
            return other
    # `1 + a b` keeps its digits near 0 only if it rounds once. XLA's does, but LLVM alone would
    # round twice wherever the product has another use.
    for constant, product in ((a, b), (b, a)):
        if constant.is_constant and product.factors:
            return code.intrinsic("fmuladd", *product.factors, constant)
    return code.binary("fadd contract" if a.dtype.kind == "f" else "add", a, b)


def _logic(opcode: str, code: Code, a: Register, b: Register) -> Register:
    return code.logic(opcode, a, b)


def _comparison(name: str) -> Rule:
    return _by_kind(f"fcmp o{name}", f"icmp s{name}", f"icmp u{name}")


def _extreme(name: str, loses: str, wins: str, code: Code, a: Register, b: Register) -> Register:
    if a.dtype.kind != "f":
        return code.intrinsic(("s" if a.dtype.kind == "i" else "u") + name, a, b)
    a, b = (b, a) if a.is_constant else (a, b)
    # LLVM's own `maximum` also orders the two zeros, which takes twice as long.
    if b.is_constant and not b.name.startswith(("0x7ff8", "0xfff8")):
        return code.select(code.binary(f"fcmp {loses}", a, b), b, a)
    unless_nan = code.select(code.binary(f"fcmp {wins}", a, b), a, b)
    return code.select(code.binary("fcmp uno", a, a), a, unless_nan)


def _division(name: str, code: Code, a: Register, b: Register) -> Register:
    """An integer division by 0, or of the least integer by -1, would stop the process."""
    if a.dtype.kind == "f":
        return code.binary(f"f{name}", a, b)
    number = functools.partial(code.constant, dtype=a.dtype)
    unsafe = by_zero = code.binary("icmp eq", b, number(0))
    if a.dtype.kind == "i":
        is_least = code.binary("icmp eq", a, number(np.iinfo(a.dtype).min))
        overflows = code.binary("and", is_least, code.binary("icmp eq", b, number(-1)))
        unsafe = code.binary("or", by_zero, overflows)
    opcode = ("s" if a.dtype.kind == "i" else "u") + name
    result = code.binary(opcode, a, code.select(unsafe, number(1), b))
    return code.select(by_zero, a if name == "rem" else number(-1), result)


def _shift(opcode: str, code: Code, x: Register, by: Register) -> Register:
    last = code.constant(8 * x.dtype.itemsize - 1, x.dtype)
    if by.is_constant and 0 <= int(by.name) <= int(last.name):
        return code.binary(opcode, x, by)
    shifted = code.binary(opcode, x, code.intrinsic("umin", by, last))
    if opcode == "ashr":
        return shifted
    return code.select(code.binary("icmp ugt", by, last), code.constant(0, x.dtype), shifted)


def _negative(code: Code, x: Register) -> Register:
    if x.dtype.kind == "f":
        return code.compute(x.dtype, x.is_shared, f"fneg {x}")
    return code.binary("sub", code.constant(0, x.dtype), x)


def _absolute(code: Code, x: Register) -> Register:
    if x.dtype.kind == "f":
        return code.intrinsic("fabs", x)
    return code.intrinsic("smax", x, _negative(code, x))


def _select(code: Code, which: Register, *cases: Register) -> Register:
    if which.dtype == BOOL:
        return code.select(which, cases[-1], cases[0])
    result = cases[0]
    for i, case in enumerate(cases[1:], 1):
        result = code.select(RULES["ge"](code, which, code.constant(i, which.dtype)), case, result)
    return result


def convert(code: Code, x: Register, dtype: np.dtype) -> Register:
    old = x.dtype
    if dtype == BOOL:
        return RULES["ne"](code, x, code.constant(0, old))
    if code.type(dtype) == code.type(old):
        return x._replace(dtype=dtype)
    grows = old == BOOL or dtype.itemsize > old.itemsize
    if old.kind == dtype.kind == "f":
        return code.cast("fpext" if grows else "fptrunc", x, dtype)
    if dtype.kind == "f":
        return code.cast("sitofp" if old.kind == "i" else "uitofp", x, dtype)
    if old.kind != "f":
        return code.cast(("sext" if old.kind == "i" else "zext") if grows else "trunc", x, dtype)
    # Numbers out of range go to the nearest end, and NaN to 0.
    result, limits = (
        code.cast("fptosi" if dtype.kind == "i" else "fptoui", x, dtype),
        np.iinfo(dtype),
    )
    for test, bound, end in [
        ("ole", limits.min, limits.min),
        ("oge", limits.max, limits.max),
        ("uno", 0, 0),
    ]:
        is_beyond = code.binary(f"fcmp {test}", x, code.constant(bound, old))
        result = code.select(is_beyond, code.constant(end, dtype), result)
    return result


def _in_c_library(name: str, code: Code, *arguments: Register) -> Register:
    """A call for each lane, as XLA makes."""
    dtype = arguments[0].dtype
    first, *rest = code.alike(*(convert(code, x, dtype) for x in arguments))
    function, kind = name + "f" * (dtype.itemsize == 4), scalar_type(dtype)
    if first.is_shared:
        return code.compute(dtype, True, code.call(kind, function, first, *rest))
    result = first
    for lane in range(code.lanes):
        own = (f"{kind} {code.pure(f'extractelement {x}, i32 {lane}')}" for x in (first, *rest))
        number = code.pure(code.call(kind, function, *own))
        result = code.compute(dtype, False, f"insertelement {result}, {kind} {number}, i32 {lane}")
    return result


_C_LIBRARY = ("pow", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "cbrt")
_C_LIBRARY += ("asinh", "acosh", "atanh", "exp2", "log2")

# `contract` lets a product and a sum round once, as in XLA. Nothing is reordered.
RULES: dict[str, Rule] = {
    "add": _sum,
    "add_any": _sum,
    "sub": _by_kind("fsub contract", "sub"),
    "mul": _product,
    "div": functools.partial(_division, "div"),
    "rem": functools.partial(_division, "rem"),
    "neg": _negative,
    "abs": _absolute,
    "max": functools.partial(_extreme, "max", "ole", "ogt"),
    "min": functools.partial(_extreme, "min", "oge", "olt"),
    "eq": _by_kind("fcmp oeq", "icmp eq"),
    "ne": _by_kind("fcmp une", "icmp ne"),
    **{name: _comparison(name) for name in ("lt", "le", "gt", "ge")},
    **{name: functools.partial(_logic, name) for name in ("and", "or", "xor")},
    "not": lambda code, x: code.logic("xor", x, code.constant(-1, x.dtype)),
    "shift_left": functools.partial(_shift, "shl"),
    "shift_right_logical": functools.partial(_shift, "lshr"),
    "shift_right_arithmetic": functools.partial(_shift, "ashr"),
    "select_n": _select,
    "sqrt": lambda code, x: code.intrinsic("sqrt", x),
    "floor": lambda code, x: code.intrinsic("floor", x),
    "ceil": lambda code, x: code.intrinsic("ceil", x),
    **{name: functools.partial(_in_c_library, name) for name in _C_LIBRARY},
}

_WITH_PARAMETERS = ("convert_element_type", "bitcast_convert_type", "round")
COSTS = dict.fromkeys([*RULES, *ELEMENTARY, *_WITH_PARAMETERS], 1)
"""Roughly the instructions of each elementwise primitive."""
COSTS |= dict.fromkeys(["max", "min", "sign", "clamp", "integer_pow"], 3)
COSTS |= {
    "div": 6,
    "sqrt": 8,
    "rsqrt": 14,
    "erf": 30,
    "erfc": 50,
    "bessel_i0e": 80,
    "bessel_i1e": 80,
}
COSTS |= dict.fromkeys(["exp", "expm1", "log", "log1p", "logistic", "tanh"], 24)
COSTS |= dict.fromkeys(_C_LIBRARY, 100)


def apply(code: Code, op: str, params: dict[str, Any], dtype: np.dtype, *x: Register) -> Register:
    """One primitive, whose result has this dtype."""
    if op == "convert_element_type":
        return convert(code, x[0], dtype)
    if op == "bitcast_convert_type":
        if dtype.itemsize != x[0].dtype.itemsize:
            raise UnsupportedError("a view of another width")
        return code.cast("bitcast", x[0], dtype)
    if op == "round":
        to_even = params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN
        return code.intrinsic("roundeven" if to_even else "round", *x)
    static = (params["y"],) if op == "integer_pow" else ()
    if op not in ELEMENTARY or not (graph := _expanded(op, tuple(a.dtype for a in x), static)):
        return RULES[op](code, *x)
    known = dict(zip(graph.inputs, x, strict=True))
    for node in graph.steps:
        if node.op == "constant":
            known[node] = code.constant(node.params["value"], node.dtype)
        else:
            known[node] = apply(
                code, node.op, node.params, node.dtype, *map(known.__getitem__, node.inputs)
            )
    return known[graph.outputs[0]]


@functools.cache
def _expanded(op: str, dtypes: tuple[np.dtype, ...], static: tuple[int, ...]) -> Graph | None:
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
        types = [jax.ShapeDtypeStruct((), dtype) for dtype in dtypes]
        closed = jax.make_jaxpr(lambda *x: ELEMENTARY[op](*x, *static))(*types)
    return graph_of(closed) if closed.out_avals else None
