"""The processor that code is written for, and turning that code into a function in memory."""

import functools
import platform
import sys
import threading
from typing import Any, NamedTuple

import jax

from .._placement import is_likely_for_cpu, is_xla_only
from ._code import INDEX, Code

_FLUSHING = {"x86_64": 0x8040, "aarch64": 1 << 24}  # the bits that take subnormal numbers as 0
_ARCHITECTURE = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
_IS_KNOWN_SYSTEM = _ARCHITECTURE in _FLUSHING and sys.platform in ("linux", "darwin")


class Processor(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def architecture(self) -> str:
        return "x86_64" if self.triple.startswith("x86_64") else "aarch64"

    @property
    def has_mask_registers(self) -> bool:
        return "+avx512f" in self.features

    @property
    def vector_bytes(self) -> int:
        """Without AVX-512, wider vectors would not fit a sort's values into the registers."""
        return 64 if self.has_mask_registers else 32


def is_available() -> bool:
    """Whether to trace formulas for the compiler. Lowering has the last word."""
    is_off = is_xla_only() or jax.config.jax_disable_jit  # pyright: ignore[reportAttributeAccessIssue]
    return _IS_KNOWN_SYSTEM and not is_off and is_likely_for_cpu()


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm  # which takes a tenth of a second

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@functools.cache
def host() -> Processor:
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def flush_subnormals(code: Code, processor: Processor) -> str:
    """XLA's threads do, so all must. Returns the instruction that restores the caller's mode."""
    bits = _FLUSHING[processor.architecture]
    if processor.architecture == "aarch64":
        before = code.named(code.call("i64", "llvm.aarch64.get.fpcr"))
        flushing = code.named(f"or i64 {before}, {bits}")
        code.do(code.call("void", "llvm.aarch64.set.fpcr", f"i64 {flushing}"))
        return code.call("void", "llvm.aarch64.set.fpcr", f"i64 {before}")
    before, flushing = code.allocate(1, INDEX), code.allocate(1, INDEX)
    code.do(code.call("void", "llvm.x86.sse.stmxcsr", f"ptr {before}"))
    code.store(code.binary("or", code.load(before, INDEX, True), code.index(bits)), flushing)
    code.do(code.call("void", "llvm.x86.sse.ldmxcsr", f"ptr {flushing}"))
    return code.call("void", "llvm.x86.sse.ldmxcsr", f"ptr {before}")


def _target(processor: Processor) -> Any:
    target = _llvm().Target.from_triple(processor.triple)
    return target.create_target_machine(processor.cpu, processor.features, opt=2, jit=True)


_compiling = threading.Lock()


def object_code(text: str, processor: Processor) -> bytes:
    llvm = _llvm()
    with (
        _compiling,
        llvm.create_context() as context,
        _target(processor) as target,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = processor.triple, str(target.target_data)
        # The text is already in the shape that LLVM's slower passes would give it.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_aggressive_dce_pass()
        options = llvm.create_pipeline_tuning_options(2)
        passes.run(module, llvm.create_pass_builder(target, options))
        return target.emit_object(module)


class Loaded:
    """A function in executable memory, which is freed with this object."""

    def __init__(self, text: str, name: str, processor: Processor) -> None:
        llvm, compiled = _llvm(), object_code(text, processor)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(processor))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(compiled))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(name)
