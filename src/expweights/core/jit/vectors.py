"""Compile the operations of `lanes` to vector instructions."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_model

from . import lanes

WIDTH = 8


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any) -> None:
        super().__init__(f"lanes({scalar})")
        self.scalar = scalar

    def unify(self, context: Any, other: Any) -> Any:
        return self if other == self.scalar or types.unliteral(other) == self.scalar else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if types.unliteral(other) == self.scalar else None


class _Index(types.Type):  # type: ignore[misc]
    pass


class _Places(types.Type):  # type: ignore[misc]
    pass


class _Indices(types.SimpleIteratorType):  # type: ignore[misc]
    pass


NUMBERS, _CONDITIONS, _INDEX = _Vector(types.float64), _Vector(types.boolean), _Index("lane index")
_INDICES, _PLACES = _Indices("lane indices", _INDEX), _Places("lane places")
_DOUBLE, _INT64, _INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_DOUBLES, _INTEGERS = ir.VectorType(_DOUBLE, WIDTH), ir.VectorType(_INT64, WIDTH)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.scalar).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


@register_model(_Index)
class _IndexModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, index: Any) -> None:
        super().__init__(manager, index, [("start", types.intp), ("count", types.intp)])


@register_model(_Places)
class _PlacesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, places: Any) -> None:
        super().__init__(manager, places, _INTEGERS)  # A lane past the end holds -1.


@register_model(_Indices)
class _IndicesModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, indices: Any) -> None:
        position = types.EphemeralPointer(types.intp)
        members = [("next", position), ("stop", types.intp), ("whole", types.boolean)]
        super().__init__(manager, indices, members)


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _shuffle(builder: Any, vector: Any, positions: Any) -> Any:
    chosen = ir.VectorType(_INT32, len(positions))(list(positions))
    return builder.shuffle_vector(vector, vector.type(ir.Undefined), chosen)


@lower_cast(types.Number, _Vector)  # type: ignore[untyped-decorator]
@lower_cast(types.Boolean, _Vector)  # type: ignore[untyped-decorator]
def _cast_to_vector(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _broadcast(builder, context.cast(builder, value, source, target.scalar))


def _llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def _llvm_math(name: str) -> Callable[..., Any]:
    def generate(builder: Any, *args: Any) -> Any:
        suffix = f"v{WIDTH}f64" if isinstance(args[0].type, ir.VectorType) else "f64"
        return _llvm(builder, f"llvm.{name}.{suffix}", args[0].type, *args)

    return generate


def _define(function: Any, signature_for: Callable[..., Any], generate: Callable[..., Any]) -> None:
    """Type calls of `function` with `signature_for`, and lower them with `generate`."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def get_impl_key(self, signature: Any) -> Any:
            # A separate key keeps this lowering apart from numba's own for the same operator.
            return generate

        def generic(self, args: Any, kws: Any) -> Any:
            return signature_for(*map(types.unliteral, args))

    templates.infer_global(function, types.Function(Template))
    lower_builtin(generate, types.VarArg(types.Any))(generate)


def _elementwise(function: Any, kinds: str, generate: Callable[..., Any], scalars: bool) -> None:
    """Define an operation. `kinds` has n (number) or c (condition) per argument, then the result."""

    def signature_for(*args: Any) -> Any:
        vectors = [NUMBERS if kind == "n" else _CONDITIONS for kind in kinds]
        if len(args) != len(kinds) - 1:
            return None
        if any(isinstance(arg, _Vector) for arg in args):
            return vectors[-1](*vectors[:-1])
        return vectors[-1].scalar(*[vector.scalar for vector in vectors[:-1]]) if scalars else None

    _define(function, signature_for, lambda context, builder, _, args: generate(builder, *args))


def _reduction(function: Any, combine: Callable[..., Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, width = args[0], WIDTH
        if signature.args[0] != NUMBERS:
            return vector
        while width > 1:
            width //= 2
            halves = (_shuffle(builder, vector, range(at, at + width)) for at in (0, width))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, _INT32(0))

    _define(function, lambda x: types.float64(x if x == NUMBERS else types.float64), generate)


def _compare(symbol: str) -> Callable[..., Any]:
    if symbol == "!=":
        return lambda builder, a, b: builder.fcmp_unordered(symbol, a, b)
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, WIDTH) if isinstance(value.type, ir.VectorType) else element


def _two_to_the(builder: Any, n: Any) -> Any:
    # Adding 2⁵² leaves the biased exponent in the lowest bits.
    bits = builder.bitcast(builder.fadd(n, n.type(2.0**52 + 1023)), _like(n, _INT64))
    return builder.bitcast(builder.shl(bits, bits.type(52)), n.type)


def _binary_exponent(builder: Any, x: Any) -> Any:
    bits = builder.bitcast(x, _like(x, _INT64))
    biased = builder.or_(builder.lshr(bits, bits.type(52)), bits.type((1023 + 52) << 52))
    return builder.fsub(builder.bitcast(biased, x.type), x.type(2.0**52 + 1023))


_B = ir.IRBuilder
for _name, _kinds, _generate in [
    ("add", "nnn", _B.fadd),
    ("sub", "nnn", _B.fsub),
    ("mul", "nnn", _B.fmul),
    ("truediv", "nnn", _B.fdiv),
    ("and", "ccc", _B.and_),
    ("or", "ccc", _B.or_),
]:
    _elementwise(getattr(operator, f"__{_name}__"), _kinds, _generate, scalars=False)
    _elementwise(getattr(operator, f"__i{_name}__"), _kinds, _generate, scalars=False)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _elementwise(getattr(operator, _name), "nnc", _compare(_symbol), scalars=False)
_elementwise(operator.neg, "nn", _B.fneg, scalars=False)
_elementwise(abs, "nn", _llvm_math("fabs"), scalars=False)
_elementwise(lanes.where, "cnnn", _B.select, scalars=True)
_elementwise(lanes.maximum, "nnn", _pick(">"), scalars=True)
_elementwise(lanes.minimum, "nnn", _pick("<"), scalars=True)
_elementwise(lanes.muladd, "nnnn", _llvm_math("fmuladd"), scalars=True)
_elementwise(lanes.sqrt, "nn", _llvm_math("sqrt"), scalars=True)
_elementwise(lanes.nearest_integer, "nn", _llvm_math("rint"), scalars=True)
_elementwise(lanes.two_to_the, "nn", _two_to_the, scalars=True)
_elementwise(lanes.binary_exponent, "nn", _binary_exponent, scalars=True)
_reduction(lanes.total, _B.fadd)
_reduction(lanes.largest, _pick(">"))
_reduction(lanes.smallest, _pick("<"))


def _anywhere(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bits = builder.bitcast(args[0], ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def whole_lanes(length: int) -> None:
    """Stands for the indices of `lanes(length)` whose lanes all exist."""


def last_lanes(length: int) -> None:
    """Stands for the index of `lanes(length)`, if there is one, that reaches past the end."""


def _define_indices(function: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = cgutils.intp_t(0)
        length = builder.select(builder.icmp_signed(">", args[0], zero), args[0], zero)
        edge = builder.and_(length, cgutils.intp_t(-WIDTH))
        indices = context.make_helper(builder, _INDICES)
        indices.next = cgutils.alloca_once(builder, cgutils.intp_t)
        builder.store(edge if function is last_lanes else zero, indices.next)
        indices.stop = edge if function is whole_lanes else length
        indices.whole = cgutils.bool_t(function is whole_lanes)
        return indices._getvalue()

    _define(function, lambda length: _INDICES(types.intp), generate)


def _between(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    indices = context.make_helper(builder, _INDICES)
    indices.next, indices.stop = cgutils.alloca_once(builder, cgutils.intp_t), args[1]
    builder.store(args[0], indices.next)
    indices.whole = cgutils.true_bit
    return indices._getvalue()


@lower_builtin("iternext", _Indices)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next_index(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    indices = context.make_helper(builder, _INDICES, args[0])
    start, width = builder.load(indices.next), cgutils.intp_t(WIDTH)
    following = builder.add(start, width, flags=["nsw"])
    # An empty instruction hides the trip count, or LLVM would unroll loops that run once or twice.
    hidden = builder.asm(ir.FunctionType(start.type, [start.type]), "", "=r,0", [following], False)
    hidden.attributes.add("readnone")
    builder.store(builder.select(indices.whole, hidden, following), indices.next)
    result.set_valid(builder.icmp_signed("<", start, indices.stop))
    count = builder.select(indices.whole, width, builder.sub(indices.stop, start))
    result.yield_(cgutils.make_anonymous_struct(builder, [start, count]))


def _inside(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    count = _broadcast(builder, builder.extract_value(args[0], 1))
    return builder.icmp_signed("<", count.type(list(range(WIDTH))), count)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    first = builder.gep(data, [builder.extract_value(args[1], 0)])
    return builder.bitcast(first, _DOUBLES.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _address(context, builder, signature, args)
    mask, name = _inside(context, builder, None, args[1:]), f"llvm.masked.load.v{WIDTH}f64.p0"
    return _llvm(builder, name, _DOUBLES, address, _INT32(8), mask, _DOUBLES(0.0))


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _address(context, builder, signature, args)
    mask, name = _inside(context, builder, None, args[1:]), f"llvm.masked.store.v{WIDTH}f64.p0"
    _llvm(builder, name, ir.VoidType(), args[2], address, _INT32(8), mask)
    return context.get_dummy_value()


def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _address(context, builder, signature, args)
    read, second_level, data = _INT32(0), _INT32(2), _INT32(1)
    _llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, second_level, data)
    return context.get_dummy_value()


def _load_places(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = builder.bitcast(_address(context, builder, signature, args), _INTEGERS.as_pointer())
    mask, name = _inside(context, builder, None, args[1:]), f"llvm.masked.load.v{WIDTH}i64.p0"
    return _llvm(builder, name, _INTEGERS, address, _INT32(8), mask, _INTEGERS(-1))


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, Any]:
    """Return the addresses of some places, their alignment, and which lanes have one."""
    data, places = context.make_array(signature.args[0])(context, builder, args[0]).data, args[1]
    first = _broadcast(builder, builder.ptrtoint(data, _INT64))
    addresses = builder.add(first, builder.mul(places, _INTEGERS(8)))
    pointers = builder.inttoptr(addresses, ir.VectorType(data.type, WIDTH))
    return pointers, _INT32(8), builder.icmp_signed(">=", places, _INTEGERS(0))


def _gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    name = f"llvm.masked.gather.v{WIDTH}f64.v{WIDTH}p0"
    addresses = _addresses(context, builder, signature, args)
    return _llvm(builder, name, _DOUBLES, *addresses, _DOUBLES(0.0))


def _scatter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    name = f"llvm.masked.scatter.v{WIDTH}f64.v{WIDTH}p0"
    _llvm(builder, name, ir.VoidType(), args[2], *_addresses(context, builder, signature, args))
    return context.get_dummy_value()


def _define_access(element: Any, index: Any, result: Any, load: Any, store: Any = None) -> None:
    """Define `array[index]` for a one-dimensional array of some element."""

    def fits(array: Any, given: Any) -> bool:
        return bool(given == index and array.copy(readonly=False) == element[::1])

    _define(operator.getitem, lambda a, k: result(a, k) if fits(a, k) else None, load)
    if store is not None:
        _define(
            operator.setitem,
            lambda a, k, _: types.none(a, k, result) if fits(a, k) else None,
            store,
        )


_define(lanes.anywhere, lambda condition: types.boolean(_CONDITIONS), _anywhere)
for _indices in (lanes.lanes, whole_lanes, last_lanes):
    _define_indices(_indices)
_define(lanes.lanes_between, lambda first, stop: _INDICES(types.intp, types.intp), _between)
_define(lanes.prefetch, lambda array, index: types.none(array, _INDEX), _prefetch)
_define(lanes.inside, lambda index: _CONDITIONS(_INDEX), _inside)
_define_access(types.float64, _INDEX, NUMBERS, _load, _store)
_define_access(types.int64, _INDEX, _PLACES, _load_places)
_define_access(types.float64, _PLACES, NUMBERS, _gather, _scatter)
