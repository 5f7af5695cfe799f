"""A Numba type for WIDTH float64 values that move together, so that scalar-looking code compiles to SIMD.

Each minute of a pool depends on the one before, and LLVM does not vectorise such a loop across pools by itself.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)
SERIES_LIMIT = 0.02  # below this, eight terms of a series are exact in float64
# Without Numba's reference counts, which would cost more than the arithmetic.
inner = njit(_nrt=False, forceinline=True, error_model="numpy")
outer = njit(_nrt=False, nogil=True, cache=True, error_model="numpy")


class Lanes(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


numbers, mask = Lanes("numbers"), Lanes("mask")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR if kind == numbers else ir.VectorType(ir.IntType(1), WIDTH))


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values, with each scalar copied to every lane."""

    def spread(kind: Any, value: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float64), _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    return [
        value if isinstance(kind, Lanes) else spread(kind, value) for kind, value in zip(kinds, values, strict=True)
    ]


def _define(function: Callable, result: Lanes, emit: Callable) -> None:
    type_callable(function)(lambda _: lambda a, b: result if numbers in (a, b) else None)
    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *pair)(
            lambda context, builder, signature, args: emit(builder, *_vectors(context, builder, signature.args, args))
        )


_define(operator.add, numbers, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, numbers, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, numbers, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, numbers, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.eq, mask, lambda builder, a, b: builder.fcmp_ordered("==", a, b))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [builder.mul(index, index.type(WIDTH))]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Row `row` of a C-ordered array seen as (-1, WIDTH). Nothing checks the bounds."""
    return numbers(array, row), lambda *call: call[1].load(_address(*call), align=8, typ=_VECTOR)


@intrinsic
def gather(_: Any, series: Any, starts: Any, offset: Any) -> Any:
    """`series[starts + offset]`, of two flat arrays. Nothing checks the bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, firsts = (context.make_array(signature.args[at])(context, builder, args[at]).data for at in (0, 1))
        shifted, vector = builder.gep(data, [args[2]]), _VECTOR(None)
        for lane in map(_INDEX, range(WIDTH)):
            start = builder.load(builder.gep(firsts, [lane]))
            vector = builder.insert_element(vector, builder.load(builder.gep(shifted, [start])), lane)
        return vector

    return numbers(series, starts, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (vector,) = _vectors(context, builder, signature.args[2:], args[2:])
        builder.store(vector, _address(context, builder, signature, args), align=8)

    return types.void(array, row, value), emit


@intrinsic
def every(_: Any, value: Any) -> Any:
    """A scalar in every lane."""
    return numbers(value), lambda context, builder, signature, args: _vectors(context, builder, signature.args, args)[0]


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*_vectors(context, builder, signature.args, args))

    return numbers(condition, yes, no), emit


@intrinsic
def anywhere(_: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(condition), emit


def _from_llvm(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), args)

    return intrinsic(lambda _, value: (numbers(value), emit))


log, exp = _from_llvm("log"), _from_llvm("exp")


@njit(inline="always")
def log1p_and_power(x: Any, exponent: Any) -> tuple[Any, Any]:
    """ln(1 + x) and (1 + x) ** exponent - 1, for x >= 0 and |exponent| <= 1. The series are in Estrin's form."""
    x2 = x * x
    tail = (1 / 5 - x * (1 / 6)) + x2 * (1 / 7 - x * (1 / 8))
    logs = x * (((1 - x * (1 / 2)) + x2 * (1 / 3 - x * (1 / 4))) + (x2 * x2) * tail)
    y = exponent * logs
    y2 = y * y
    tail = (1 / 120 + y * (1 / 720)) + y2 * (1 / 5040)
    power = y * (((1 + y * (1 / 2)) + y2 * (1 / 6 + y * (1 / 24))) + (y2 * y2) * tail)
    large = x > SERIES_LIMIT
    if anywhere(large):
        logs = where(large, log(1 + x), logs)
        power = where(large, exp(exponent * logs) - 1, power)
    return logs, power
