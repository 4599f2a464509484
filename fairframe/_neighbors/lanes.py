"""Vectors that live in registers, for kernels. LLVM fits them to whatever the processor has.

A loop over arrays also vectorises, but it keeps its running sums in memory, and it cannot turn a
comparison into a bit mask or insert into a sorted list without a branch.
"""
# mypy: disable-error-code="no-untyped-def, untyped-decorator, misc"

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

# Kernels call an intrinsic without its first parameter, which its type hints cannot say.
intrinsic: Any = extending.intrinsic

WIDTH = 64  # float32 lanes: one for each row of a leaf.
RANKS = 16  # int64 lanes: the most neighbours that a search can keep.


class Vector(types.Type):
    def __init__(self, element: ir.Type, count: int) -> None:
        self.native = ir.VectorType(element, count)
        super().__init__(f"Vector({self.native})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.native)


_LANE = ir.IntType(32)
floats = Vector(ir.FloatType(), WIDTH)
octets = Vector(ir.IntType(8), WIDTH)
ranking = Vector(ir.IntType(64), RANKS)


def _shuffle(builder, first, second, lanes: list[int]):
    return builder.shuffle_vector(first, second, ir.VectorType(_LANE, len(lanes))(lanes))


def _repeat(builder, vector: Vector, value):
    one = builder.insert_element(vector.native(ir.Undefined), value, _LANE(0))
    return _shuffle(builder, one, one, [0] * vector.native.count)


def _address(context, builder, array_type, arguments, vector: Vector):
    array, index = arguments[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, vector.native.as_pointer()), [index])


def _lanewise(operation):
    @intrinsic
    def apply(_, a, b):
        return floats(a, b), lambda context, builder, _, values: operation(builder, *values)

    return apply


add = _lanewise(lambda builder, a, b: builder.fadd(a, b))
subtract = _lanewise(lambda builder, a, b: builder.fsub(a, b))
multiply = _lanewise(lambda builder, a, b: builder.fmul(a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def absolute(_, vector):
    def emit(context, builder, signature, values):
        shape = ir.FunctionType(floats.native, [floats.native])
        fabs = cgutils.get_or_insert_function(builder.module, shape, f"llvm.fabs.v{WIDTH}f32")
        return builder.call(fabs, values)

    return floats(vector), emit


@intrinsic
def repeat(_, value):
    """`value` in every lane."""
    return floats(types.float32), lambda _, builder, __, values: _repeat(builder, floats, *values)


@intrinsic
def load(_, array, index):
    """The `index`-th vector of a contiguous array."""
    vector = {types.float32: floats, types.uint8: octets, types.int64: ranking}[array.dtype]

    def emit(context, builder, signature, values):
        return builder.load(_address(context, builder, array, values, vector), align=4)

    return vector(array, types.intp), emit


@intrinsic
def store(_, array, index, vector):
    def emit(context, builder, signature, values):
        builder.store(values[2], _address(context, builder, array, values, vector), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def less(_, a, b):
    """A bit mask of the lanes where `a < b`."""

    def emit(context, builder, signature, values):
        bits = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def no_mismatches(_):
    return octets(), lambda *_: octets.native(None)


@intrinsic
def count_mismatches(_, counts, codes, code):
    """`counts`, plus 1 in each lane where `codes` differs from `code`."""

    def emit(context, builder, signature, values):
        differs = builder.icmp_unsigned("!=", values[1], _repeat(builder, octets, values[2]))
        return builder.add(values[0], builder.zext(differs, octets.native))

    return octets(counts, codes, types.uint8), emit


@intrinsic
def to_floats(_, counts):
    return floats(counts), lambda _, builder, __, values: builder.uitofp(*values, floats.native)


@intrinsic
def lowest_bit(_, mask):
    """The position of a mask's lowest set bit."""

    def emit(context, builder, signature, values):
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def insert(_, sorted_keys, key):
    """The RANKS smallest of `sorted_keys` and `key`, still sorted."""

    def emit(context, builder, signature, values):
        keys, new = values[0], _repeat(builder, ranking, values[1])
        shifted = _shuffle(builder, keys, new, [RANKS, *range(RANKS - 1)])
        larger = builder.select(builder.icmp_signed(">", shifted, new), shifted, new)
        return builder.select(builder.icmp_signed("<", keys, larger), keys, larger)

    return ranking(sorted_keys, types.int64), emit
