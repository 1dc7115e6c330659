"""Vector instructions for short blocks of a constant length.

LLVM unrolls such loops into scalar code, which is several times slower. Each function takes
arrays with start indices, and checks no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# An intrinsic's callers omit its first parameter, which Numba's type stubs do not know.
define_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic(prefer_literal=True)
FLAGS = ("contract", "reassoc", "nsz")


def _get_pointer(
    context: Any, builder: Any, array: tuple[Any, Any], start: Any, length: int
) -> Any:
    """`array` holds the Numba type and the LLVM value."""
    array_type, value = array
    data = context.make_array(array_type)(context, builder, value).data
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), length)
    return builder.bitcast(builder.gep(data, [start]), vector_type.as_pointer())


def _load_doubles(builder: Any, pointer: Any, length: int) -> Any:
    vector = builder.load(pointer, align=4)
    double_vector = ir.VectorType(ir.DoubleType(), length)
    if vector.type == double_vector:
        return vector
    return builder.fpext(vector, double_vector)


def _multiply_operands(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The first argument is the length, and the next four are two arrays with their starts."""
    length = signature.args[0].literal_value
    vectors = []
    for index in (1, 3):
        array = signature.args[index], arguments[index]
        start = context.cast(builder, arguments[index + 1], signature.args[index + 1], types.intp)
        pointer = _get_pointer(context, builder, array, start, length)
        vectors.append(_load_doubles(builder, pointer, length))
    return builder.fmul(*vectors, flags=FLAGS)


def _accumulate(context: Any, builder: Any, signature: Any, arguments: Any, terms: Any) -> None:
    """The last two arguments are the target array and its start."""
    length = signature.args[0].literal_value
    start = context.cast(builder, arguments[-1], signature.args[-1], types.intp)
    pointer = _get_pointer(context, builder, (signature.args[-2], arguments[-2]), start, length)
    total = builder.fadd(_load_doubles(builder, pointer, length), terms, flags=FLAGS)
    builder.store(total, pointer, align=8)


@define_intrinsic
def add_products(
    typing_context: Any,
    length: Any,
    a: Any,
    a_start: Any,
    b: Any,
    b_start: Any,
    target: Any,
    start: Any,
) -> Any:
    """Add a[a_start + i] · b[b_start + i] to target[start + i], for each i below `length`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        products = _multiply_operands(context, builder, signature, arguments)
        _accumulate(context, builder, signature, arguments, products)

    return types.void(length, a, a_start, b, b_start, target, start), generate


@define_intrinsic
def add_multiple(
    typing_context: Any, length: Any, a: Any, a_start: Any, factor: Any, target: Any, start: Any
) -> Any:
    """Add a[a_start + i] · factor to target[start + i], for each i below `length`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        count = length.literal_value
        source_start = context.cast(builder, arguments[2], a_start, types.intp)
        pointer = _get_pointer(context, builder, (a, arguments[1]), source_start, count)
        values = _load_doubles(builder, pointer, count)
        factors = ir.Constant(values.type, None)
        for index in range(count):
            factors = builder.insert_element(factors, arguments[3], cgutils.int32_t(index))
        products = builder.fmul(values, factors, flags=FLAGS)
        _accumulate(context, builder, signature, arguments, products)

    return types.void(length, a, a_start, factor, target, start), generate


@define_intrinsic
def sum_products(
    typing_context: Any, length: Any, a: Any, a_start: Any, b: Any, b_start: Any
) -> Any:
    """Return the sum of a[a_start + i] · b[b_start + i], over each i below `length`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        products = _multiply_operands(context, builder, signature, arguments)
        double = ir.DoubleType()
        function_type = ir.FunctionType(double, [double, products.type])
        name = f"llvm.vector.reduce.fadd.v{length.literal_value}f64"
        reduce = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(reduce, [double(0), products], fastmath=FLAGS)

    return types.float64(length, a, a_start, b, b_start), generate
