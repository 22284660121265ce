"""Small vector routines, written through llvmlite (Numba's back end) and compiled in memory.

Every routine has the C signature `void (int64 count, double *a, double *b, double *c, double *d)`,
so that the one Numba loop in sweep.py can call any of them. LLVM maps the vectors to whatever the
processor has, and a routine takes milliseconds to compile.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir

# Numba's settings for the target apply here too.
_CPU = numba.config.CPU_NAME or llvm.get_host_cpu_name()  # type: ignore[attr-defined]
_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = llvm.get_host_cpu_features().flatten()

WIDE = "+avx512f" in _FEATURES  # 32 registers of 8 numbers; otherwise assume 16 of 4.
LANES = 8 if WIDE else 4
TILE = 32  # Points that go through the network together, and stay in cache until they return.

INTEGER, REAL, POINTER = ir.IntType(64), ir.DoubleType(), ir.PointerType()
REALS, INTEGERS = ir.VectorType(REAL, LANES), ir.VectorType(INTEGER, LANES)


def row_length(columns: int) -> int:
    """A neuron's share of a tile. The extra cache line keeps rows out of each other's sets."""
    return columns * TILE + 8


def _arithmetic(name: str, reflected: bool = False) -> Callable[["Vector", Any], "Vector"]:
    def operator(self: "Vector", other: Any) -> "Vector":
        operands = [self.value, self.code.vector(other).value][:: -1 if reflected else 1]
        # "contract" allows fused multiply-adds and nothing else: no reordering, and NaN propagates.
        return Vector(self.code, getattr(self.code, name)(*operands, flags=["contract"]))

    return operator


@dataclass(eq=False)
class Vector:
    """LANES numbers in a register. Arithmetic on it writes instructions."""

    code: "Code"
    value: ir.Value

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __truediv__ = _arithmetic("fdiv")

    def compare(self, relation: str, other: Any) -> ir.Value:
        test = self.code.fcmp_unordered if relation == "!=" else self.code.fcmp_ordered
        return test(relation, self.value, self.code.vector(other).value)

    def shuffle(self, lanes: Sequence[int], other: "Vector | None" = None) -> "Vector":
        """The chosen lanes of this vector followed by the other."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return Vector(self.code, self.code.shuffle_vector(self.value, (other or self).value, mask))


@dataclass(eq=False)
class Address:
    """A position in an array of float64."""

    code: "Code"
    value: ir.Value

    def at(self, index: Any, step: int = 1) -> "Address":
        offset = self.code.mul(self.code.integer(index), INTEGER(step))
        return Address(self.code, self.code.gep(self.value, [offset], source_etype=REAL))

    def load(self, lanes: int = LANES) -> Vector:
        kind = ir.VectorType(REAL, lanes)
        return Vector(self.code, self.code.load(self.value, align=8, typ=kind))

    def broadcast(self) -> Vector:
        return self.load(1).shuffle([0] * LANES)

    def store(self, vector: Vector) -> None:
        self.code.store(vector.value, self.value, align=8)


class Code(ir.IRBuilder):
    """The body of a routine that is being written."""

    def integer(self, value: Any) -> ir.Value:
        return INTEGER(value) if isinstance(value, int) else value

    def vector(self, value: Any) -> Vector:
        return value if isinstance(value, Vector) else Vector(self, REALS([float(value)] * LANES))

    def where(self, test: ir.Value, if_true: Any, if_false: Any) -> Vector:
        choices = self.vector(if_true).value, self.vector(if_false).value
        return Vector(self, self.select(test, *choices))

    def external(self, name: str, *values: ir.Value) -> ir.Value:
        """Call an LLVM intrinsic or a C function whose result has the type of its arguments."""
        kind = ir.FunctionType(values[0].type, [value.type for value in values])
        return self.call(
            self.module.globals.get(name) or ir.Function(self.module, kind, name), values
        )

    def loop(
        self,
        bounds: tuple[Any, Any, int],
        body: Callable[..., Sequence[Vector] | None],
        carried: Sequence[Vector] = (),
    ) -> Sequence[Vector]:
        """`for i in range(*bounds): carried = body(i, *carried)`, for a range that is not empty."""
        start, stop, step = map(self.integer, bounds)
        before, inside = self.block, self.append_basic_block()
        self.branch(inside)
        self.position_at_end(inside)
        index, *merged = phis = [self.phi(kind) for kind in [INTEGER] + [REALS] * len(carried)]
        results = body(index, *(Vector(self, phi) for phi in merged)) or ()
        following = self.add(index, step)
        first = [start, *(vector.value for vector in carried)]
        later = [following, *(vector.value for vector in results)]
        for phi, first_value, later_value in zip(phis, first, later, strict=True):
            phi.add_incoming(first_value, before)
            phi.add_incoming(later_value, self.block)
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", following, stop), inside, after)
        self.position_at_end(after)
        return results


@dataclass(frozen=True)
class Routine:
    """Machine code, which stays at its address for as long as this object lives."""

    address: int
    engine: llvm.ExecutionEngine


_lock = threading.Lock()


def compile_routine(write: Callable[..., object]) -> Routine:
    """Compile what `write(code, count, a, b, c, d)` writes."""
    module = ir.Module()
    module.triple = llvm.get_process_triple()
    signature = ir.FunctionType(ir.VoidType(), [INTEGER] + [POINTER] * 4)
    function = ir.Function(module, signature, "routine")
    function.attributes.add("nounwind")
    code = Code(function.append_basic_block())
    count, *buffers = function.args
    write(code, count, *(Address(code, buffer) for buffer in buffers))
    code.ret_void()
    with _lock:
        machine = _target().create_target_machine(_CPU, _FEATURES, opt=2, jit=True)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
        engine.finalize_object()
        return Routine(engine.get_function_address("routine"), engine)


@cache
def _target() -> llvm.Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())
