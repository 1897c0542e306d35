"""Calling a kernel from inside `jit`, on XLA's threads, through its foreign function interface.

The structures are those of `xla/ffi/api/c_api.h`, as far as they are used. XLA only ever adds
fields to their ends. No thread waits: the last one to finish tells XLA that the results are ready.
"""

import ctypes
import threading
from collections.abc import Sequence
from ctypes import c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from ._code import BOOL, INDEX, OFFSET, Code, Register
from ._kernel import Kernel
from ._machine import Loaded

_API_VERSION = (0, 1)
_INTERNAL_ERROR = 13
_MOST_HANDLERS = 4096  # XLA cannot forget one, so they take up to some 100 MB


def _structure(name: str, has_header: bool = True, **fields: Any) -> Any:
    header = {"struct_size": c_size_t, "extension": c_void_p} if has_header else {}
    return type(name, (ctypes.Structure,), {"_fields_": list((header | fields).items())})


def _pointers(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), c_void_p)


_Version = _structure("Version", major=c_int32, minor=c_int32)
_Metadata = _structure("Metadata", False, struct_size=c_size_t, version=_Version)
_Extension = _structure(
    "Extension", False, struct_size=c_size_t, type=c_int32, **_pointers("next metadata")
)
_Buffer = _structure("Buffer", dtype=c_int32, data=c_void_p, rank=c_int64, dims=c_void_p)
_Buffers = _structure("Buffers", size=c_int64, **_pointers("types items"))
_Attributes = _structure("Attributes", size=c_int64, **_pointers("types names items"))
_Frame = _structure(
    "Frame",
    **_pointers("api context"),
    stage=c_int32,
    arguments=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
    future=c_void_p,
)
_Api = _structure(
    "Api",
    version=_Version,
    **_pointers("internal create_error get_error destroy_error register_handler get_stream"),
    **_pointers("register_type get_context set_state get_state allocate free schedule"),
    **_pointers("count_threads create_future set_available"),
)
_CreateError = _structure("CreateError", message=c_void_p, code=c_int32)
_OnePointer = _structure("OnePointer", pointer=c_void_p)  # an error or a future
_Schedule = _structure("Schedule", **_pointers("context task data"))

# What the threads of one call share. It lies in a result of the call, before their scratch memory,
# and the kernel's table follows it.
_Job = _structure(
    "Job",
    False,
    **dict.fromkeys(["next_case", "started", "unfinished", "cases"], c_int64),
    **_pointers("api future"),
)

_handlers: dict[str, tuple[Loaded, Loaded]] = {}
_registering = threading.Lock()


def has_room(kernel: Kernel) -> bool:
    return len(_handlers) < _MOST_HANDLERS or f"elicit_jax_{kernel.digest}" in _handlers


def call(
    kernel: Kernel, arrays: Sequence[Array], results: Sequence[Any], cases: int, threads: int
) -> Sequence[Array]:
    """Each array is contiguous in its layout, which is not "strided"."""
    name, count = f"elicit_jax_{kernel.digest}", len(arrays) + len(results)
    # Each thread has one row of this result. The job lies at the start of the first.
    job_bytes = ctypes.sizeof(_Job) + 16 * count
    row_bytes = job_bytes + kernel.scratch_bytes + 64
    with _registering:
        if name not in _handlers:
            text = _worker(kernel, job_bytes, row_bytes) + _handler(len(arrays), len(results))
            handler = Loaded(text, "handler", kernel.processor)
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(c_void_p(handler.address)))
            _handlers[name] = handler, kernel.loaded
    workers = max(1, min(threads, cases // kernel.chunk))
    # The shapes of two further arrays tell the handler the numbers of cases and of threads.
    scratch = jax.ShapeDtypeStruct((workers, row_bytes), np.uint8)
    return jax.ffi.ffi_call(name, [*results, scratch])(*arrays, np.empty((cases, 0), np.uint8))[:-1]


class _Code(Code):
    """Code on structures. Pointers are held as 64-bit integers."""

    def __init__(self) -> None:
        super().__init__(lanes=1)

    def number(self, value: int) -> Register:
        return self.constant(value, OFFSET)

    def address_of(self, pointer: str) -> Register:
        return self.compute(OFFSET, True, f"ptrtoint ptr {pointer} to i64")

    def at(self, base: Register, offset: int = 0) -> str:
        return self.step(self.pure(f"inttoptr {base} to ptr"), "i8", offset)

    def get(self, base: Register, *fields: Any) -> Register:
        """A field of 8 bytes. Each further field lies within the one before."""
        return self.load(self.at(base, sum(field.offset for field in fields)), OFFSET, True)

    def word(self, base: Register, i: int) -> Register:
        return self.load(self.at(base, 8 * i), OFFSET, True)

    def set(self, base: Register, field: Any, value: Register) -> None:
        self.store(value, self.at(base, field.offset))

    def add_atomically(self, base: Register, field: Any, amount: int) -> Register:
        """Returns the value before."""
        name = self.named(f"atomicrmw add ptr {self.at(base, field.offset)}, i64 {amount} acq_rel")
        return Register(OFFSET, True, "i64", name)

    def ask(
        self, api: Register, function: Any, kind: Any, **fields: Register
    ) -> tuple[Register, Register]:
        """Call one of XLA's functions. Returns its error, and the structure that it was given."""
        given = self.address_of(self.allocate(-(-ctypes.sizeof(kind) // 8), OFFSET))
        header = {"struct_size": self.number(ctypes.sizeof(kind)), "extension": self.number(0)}
        for name, value in (header | fields).items():
            self.set(given, getattr(kind, name), value)
        error = self.named(f"call i64 {self.at(self.get(api, function))}({given})")
        return Register(OFFSET, True, "i64", error), given

    def is_set(self, x: Register) -> Register:
        return self.binary("icmp ne", x, self.number(0))

    def leave(self, result: Register) -> None:
        self.do(f"ret {result}\n{self._label()}:")


def _worker(kernel: Kernel, job_bytes: int, row_bytes: int) -> str:
    """Takes chunks of cases until there are none."""
    code, job = _Code(), Register(OFFSET, True, "i64", "%job")
    row = code.binary("mul", code.add_atomically(job, _Job.started, 1), code.number(row_bytes))
    past_job = code.binary("add", code.binary("add", job, row), code.number(job_bytes + 63))
    scratch, cases = code.binary("and", past_job, code.number(-64)), code.get(job, _Job.cases)
    with code.loop(1) as go_on_if:
        start = code.add_atomically(job, _Job.next_case, kernel.chunk)
        go_on_if(code.binary("icmp slt", start, cases))
        stop = code.intrinsic("smin", code.binary("add", start, code.number(kernel.chunk)), cases)
        function, table = (
            code.at(code.number(kernel.loaded.address)),
            code.at(job, ctypes.sizeof(_Job)),
        )
        code.do(f"call void {function}(ptr {table}, {start}, {stop}, ptr {code.at(scratch)})")
    # XLA may free the job as soon as the last thread has finished.
    api, future = code.get(job, _Job.api), code.get(job, _Job.future)
    is_last = code.binary("icmp eq", code.add_atomically(job, _Job.unfinished, -1), code.number(1))
    with code.only_if(code.binary("and", is_last, code.is_set(future))):
        code.ask(api, _Api.set_available, _OnePointer, pointer=future)
    code.do("ret void")
    return code.text("private void @work(i64 %job)", "nounwind")


def _handler(argument_count: int, result_count: int) -> str:
    code, frame = _Code(), Register(OFFSET, True, "i64", "%frame")
    zero, api = code.number(0), code.get(frame, _Frame.api)

    # XLA's first call only asks which version of the interface this is written for.
    with code.only_if(code.is_set(extension := code.get(frame, _Frame.extension))):
        version = code.binary(
            "add", code.get(extension, _Extension.metadata), code.number(_Metadata.version.offset)
        )
        for field, value in zip((_Version.major, _Version.minor), _API_VERSION, strict=True):
            code.set(version, field, code.constant(value, INDEX))
        code.leave(zero)
    # The frame's stated size ends before `future`.
    is_short = code.constant(False, BOOL)
    for base, kind, size in [
        (frame, _Frame, _Frame.future.offset),
        (api, _Api, ctypes.sizeof(_Api)),
    ]:
        lacks = code.binary("icmp ult", code.get(base, kind.struct_size), code.number(size))
        is_short = code.binary("or", is_short, lacks)
    with code.only_if(is_short):
        text = b"elicit_jax does not know this XLA's interface. Set ELICIT_JAX_XLA_ONLY=1.\0"
        message = code.address_of(code.table(np.frombuffer(text, np.uint8)))
        status = code.constant(_INTERNAL_ERROR, INDEX)
        code.leave(code.ask(api, _Api.create_error, _CreateError, message=message, code=status)[0])

    arguments, results = (
        code.get(frame, own, _Buffers.items) for own in (_Frame.arguments, _Frame.results)
    )
    *buffers, batch = (code.word(arguments, i) for i in range(argument_count + 1))
    *buffers, scratch = buffers + [code.word(results, i) for i in range(result_count + 1)]
    job, workers = code.get(scratch, _Buffer.data), code.word(code.get(scratch, _Buffer.dims), 0)
    cases = code.word(code.get(batch, _Buffer.dims), 0)
    for i, buffer in enumerate(buffers):
        for j, entry in enumerate([code.get(buffer, _Buffer.data), cases]):
            code.store(entry, code.at(job, ctypes.sizeof(_Job) + 8 * (2 * i + j)))
    fields = {"next_case": zero, "started": zero, "unfinished": workers, "cases": cases}
    for name, value in (fields | {"api": api, "future": zero}).items():
        code.set(job, getattr(_Job, name), value)

    with code.only_if(code.binary("icmp sgt", workers, code.number(1))):
        error, created = code.ask(api, _Api.create_future, _OnePointer)
        with code.only_if(code.is_set(error)):
            code.leave(error)
        code.set(job, _Job.future, future := code.get(created, _OnePointer.pointer))
        code.set(frame, _Frame.future, future)
        task = {
            "context": code.get(frame, _Frame.context),
            "task": code.address_of("@work"),
            "data": job,
        }
        with code.counting(code.number(1), workers, 1, 1):
            error, _ = code.ask(api, _Api.schedule, _Schedule, **task)
            with code.only_if(code.is_set(error)):  # there is no pool of threads
                code.ask(api, _Api.destroy_error, _OnePointer, pointer=error)
                code.add_atomically(job, _Job.unfinished, -1)
    code.do(f"call void @work({job})\nret i64 0")
    return code.text("i64 @handler(i64 %frame)", "nounwind")
