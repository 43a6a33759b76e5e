"""Sixteen float32 values that compiled code treats as one number.

LLVM will not vectorise an arg-max or an exponential by itself, and those are the solver's inner
loops. It lowers this type to whatever the CPU has: AVX-512, AVX2, SSE or NEON. Nothing here checks
bounds, so arrays are padded to whole vectors.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WIDTH = 16

intrinsic: Any = extending.intrinsic  # its stubs keep the first argument, which callers omit

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INT, WIDTH)
_Emit = Callable[..., ir.Value]


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS)


_LANES = _Lanes("Lanes")


def _spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS([0] * WIDTH))


def _on_lanes(emit: _Emit, result: types.Type, *kinds: types.Type) -> tuple[Any, _Emit]:
    """Type an operation on vectors. A plain number stands for itself in every lane."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        vectors = [
            value
            if kind == _LANES
            else _spread(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, kinds, strict=True)
        ]
        return emit(builder, *vectors)

    return result(*kinds), generate


def _address(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, at: Any) -> ir.Value:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer()
    )


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return `array.flat[at : at + WIDTH]` of a C-ordered float32 array."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, array, *values), align=4)

    return (_LANES(array, types.intp), generate) if array.dtype == types.float32 else None


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Set `array.flat[at : at + WIDTH]` of a C-ordered float32 array."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    signature = types.void(array, types.intp, _LANES)
    return (signature, generate) if array.dtype == types.float32 else None


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Put a number in every lane."""
    return _on_lanes(lambda builder, vector: vector, _LANES, number)


def _choose(builder: ir.IRBuilder, a: Any, b: Any, chosen: Any, otherwise: Any) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), chosen, otherwise)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen if a > b else otherwise`, lane by lane."""
    return _on_lanes(_choose, _LANES, a, b, chosen, otherwise)


def _maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    kind = ir.FunctionType(_FLOATS, [_FLOATS, _FLOATS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.maxnum.v{WIDTH}f32")
    return builder.call(function, [a, b], fastmath=["nnan", "nsz"])


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Return the larger of each pair of lanes. Neither may be NaN."""
    return _on_lanes(_maximum, _LANES, a, b)


def _fold(builder: ir.IRBuilder, vector: ir.Value, combine: _Emit) -> ir.Value:
    """Combine all lanes, leaving the result in each."""
    for distance in (8, 4, 2, 1):
        partners = _INTS([lane ^ distance for lane in range(WIDTH)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, partners))
    return vector


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """Return the value of the largest lane."""

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        return builder.extract_element(_fold(builder, vector, partial(_maximum, builder)), _INT(0))

    return _on_lanes(emit, types.float32, lanes)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        return builder.extract_element(_fold(builder, vector, builder.fadd), _INT(0))

    return _on_lanes(emit, types.float32, lanes)


@intrinsic
def position_of_largest(_: Any, lanes: Any, starts: Any) -> Any:
    """Return the number of the largest lane, plus that lane of `starts`."""

    def emit(builder: ir.IRBuilder, vector: ir.Value, starts: ir.Value) -> ir.Value:
        top = _fold(builder, vector, partial(_maximum, builder))
        winners = builder.bitcast(builder.fcmp_unordered("==", vector, top), ir.IntType(WIDTH))
        lane = builder.cttz(builder.zext(winners, ir.IntType(64)), cgutils.true_bit)
        start = builder.extract_element(builder.fptosi(starts, _INTS), lane)
        return builder.add(lane, builder.zext(start, lane.type))

    return _on_lanes(emit, types.intp, lanes, starts)


@intrinsic
def shift_to_exponent(_: Any, lanes: Any) -> Any:
    """Move the lowest bits of each lane into the exponent, which makes a power of 2."""

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        bits = builder.shl(builder.bitcast(vector, _INTS), _INTS([23] * WIDTH))
        return builder.bitcast(bits, _FLOATS)

    return _on_lanes(emit, _LANES, lanes)


def _define_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(a, b, flags=["contract"])  # allows fused multiply-add

    @intrinsic
    def operate(_: Any, a: Any, b: Any) -> Any:
        return _on_lanes(emit, _LANES, a, b)

    overload(symbol)(lambda a, b: (lambda a, b: operate(a, b)) if _LANES in (a, b) else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
