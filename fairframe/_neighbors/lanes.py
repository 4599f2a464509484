"""Vectors that live in registers, for kernels. LLVM fits them to whatever the processor has.

A loop over arrays also vectorises, but it keeps its running sums in memory, and it cannot turn a
comparison into a bit mask or insert into a sorted list without a branch.
"""
# mypy: disable-error-code="no-untyped-def, untyped-decorator, misc"

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

WIDTH = 64  # float32 lanes: one for each row of a leaf.
RANKS = 16  # int64 lanes: the most neighbours that a search can keep.


class Vector(types.Type):
    def __init__(self, element: ir.Type, count: int) -> None:
        self.native = ir.VectorType(element, count)
        super().__init__(f"Vector({self.native})")


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.native)


_LANE = ir.IntType(32)
floats = Vector(ir.FloatType(), WIDTH)
octets = Vector(ir.IntType(8), WIDTH)
ranking = Vector(ir.IntType(64), RANKS)


def _shuffle(llvm, first, second, lanes: list[int]):
    return llvm.shuffle_vector(first, second, ir.VectorType(_LANE, len(lanes))(lanes))


def _repeat(llvm, vector: Vector, value):
    one = llvm.insert_element(vector.native(ir.Undefined), value, _LANE(0))
    return _shuffle(llvm, one, one, [0] * vector.native.count)


def _operation(result: Any) -> Callable[..., Any]:
    """Makes an operation for kernels, of a function that takes LLVM's builder and values.

    `result` is its type, or for `load` a type for each dtype of array.
    """

    def define(emit):
        def generate(context, llvm, signature, values):
            given, kinds = cgutils.unpack_tuple(llvm, values[0]), signature.args[0]
            if kinds and isinstance(kinds[0], types.Array):
                given[0] = context.make_array(kinds[0])(context, llvm, given[0]).data
            return emit(llvm, *given)

        def typed(_, *kinds):
            own = result[kinds[0].dtype] if isinstance(result, dict) else result
            return own(types.StarArgTuple.from_types(kinds)), generate

        return extending.intrinsic(typed)

    return define


add = _operation(floats)(ir.IRBuilder.fadd)
subtract = _operation(floats)(ir.IRBuilder.fsub)
multiply = _operation(floats)(ir.IRBuilder.fmul)
minimum = _operation(floats)(lambda llvm, a, b: llvm.select(llvm.fcmp_ordered("<", a, b), a, b))
maximum = _operation(floats)(lambda llvm, a, b: llvm.select(llvm.fcmp_ordered(">", a, b), a, b))
repeat = _operation(floats)(lambda llvm, value: _repeat(llvm, floats, value))  # Of a float32.
no_mismatches = _operation(octets)(lambda llvm: octets.native(None))
to_floats = _operation(floats)(lambda llvm, counts: llvm.uitofp(counts, floats.native))
lowest_bit = _operation(types.int64)(lambda llvm, mask: llvm.cttz(mask, cgutils.true_bit))


@_operation(floats)
def absolute(llvm, vector):
    shape = ir.FunctionType(floats.native, [floats.native])
    fabs = cgutils.get_or_insert_function(llvm.module, shape, f"llvm.fabs.v{WIDTH}f32")
    return llvm.call(fabs, [vector])


@_operation({types.float32: floats, types.uint8: octets, types.int64: ranking})
def load(llvm, array, index):
    """The `index`-th vector of a contiguous array."""
    element = array.type.pointee
    vector = ir.VectorType(element, RANKS if element == ranking.native.element else WIDTH)
    return llvm.load(llvm.gep(llvm.bitcast(array, vector.as_pointer()), [index]), align=4)


@_operation(types.void)
def store(llvm, array, index, vector):
    llvm.store(vector, llvm.gep(llvm.bitcast(array, vector.type.as_pointer()), [index]), align=4)


@_operation(types.int64)
def less(llvm, a, b):
    """A bit mask of the lanes where `a < b`."""
    return llvm.bitcast(llvm.fcmp_ordered("<", a, b), ir.IntType(WIDTH))


@_operation(octets)
def count_mismatches(llvm, counts, codes, code):
    """`counts`, plus 1 in each lane where `codes` differs from `code`."""
    differs = llvm.icmp_unsigned("!=", codes, _repeat(llvm, octets, code))
    return llvm.add(counts, llvm.zext(differs, octets.native))


@_operation(ranking)
def insert(llvm, keys, key):
    """The RANKS smallest of some sorted `keys` and one more, still sorted."""
    new = _repeat(llvm, ranking, key)
    shifted = _shuffle(llvm, keys, new, [RANKS, *range(RANKS - 1)])
    larger = llvm.select(llvm.icmp_signed(">", shifted, new), shifted, new)
    return llvm.select(llvm.icmp_signed("<", keys, larger), keys, larger)
