// NumPy's elementwise functions on real numbers, under NumPy's names.
#pragma once
#include "numbers.h"

#ifdef __CUDACC__
#define FROM_LIBM(name, ...)
#else
#define FROM_LIBM(name, ...) extern "C" __VA_ARGS__;
#endif

#define UNARY(name, libm)                                   \
    FROM_LIBM(libm, f32 libm##f(f32))                       \
    FROM_LIBM(libm, f64 libm(f64))                          \
    namespace np {                                          \
    INLINE f32 name(f32 x) { return ::libm##f(x); }         \
    INLINE f64 name(f64 x) { return ::libm(x); }            \
    }
#define BINARY(name, libm, Second32, Second64)                      \
    FROM_LIBM(libm, f32 libm##f(f32, Second32))                     \
    FROM_LIBM(libm, f64 libm(f64, Second64))                        \
    namespace np {                                                  \
    INLINE f32 name(f32 x, Second32 y) { return ::libm##f(x, y); }  \
    INLINE f64 name(f64 x, Second64 y) { return ::libm(x, y); }     \
    }

UNARY(sin, sin) UNARY(cos, cos) UNARY(tan, tan)
UNARY(arcsin, asin) UNARY(arccos, acos) UNARY(arctan, atan)
UNARY(sinh, sinh) UNARY(cosh, cosh) UNARY(tanh, tanh)
UNARY(arcsinh, asinh) UNARY(arccosh, acosh) UNARY(arctanh, atanh)
UNARY(exp, exp) UNARY(exp2, exp2) UNARY(expm1, expm1)
UNARY(log, log) UNARY(log2, log2) UNARY(log10, log10) UNARY(log1p, log1p)
UNARY(sqrt, sqrt) UNARY(cbrt, cbrt) UNARY(fabs, fabs)
UNARY(floor, floor) UNARY(ceil, ceil) UNARY(trunc, trunc) UNARY(rint, rint)
UNARY(erf, erf) UNARY(erfc, erfc) UNARY(gamma, tgamma) UNARY(lgamma, lgamma)
BINARY(arctan2, atan2, f32, f64) BINARY(rough_hypot, hypot, f32, f64) BINARY(power, pow, f32, f64)
BINARY(copysign, copysign, f32, f64) BINARY(nextafter, nextafter, f32, f64)
BINARY(fmod, fmod, f32, f64) BINARY(ieee_remainder, remainder, f32, f64)
BINARY(ldexp, ldexp, i32, i32) BINARY(frexp, frexp, i32*, i32*)
FROM_LIBM(fma, f64 fma(f64, f64, f64))

#define FUNCTION template <class T> INLINE T
#define PREDICATE template <class T> INLINE bool

namespace np {

FUNCTION add(T a, T b) {
    if constexpr (is_float<T>) return a + b;
    else return T(Wrapping<T>(a) + Wrapping<T>(b));
}
FUNCTION subtract(T a, T b) {
    if constexpr (is_float<T>) return a - b;
    else return T(Wrapping<T>(a) - Wrapping<T>(b));
}
FUNCTION multiply(T a, T b) {
    if constexpr (is_float<T>) return a * b;
    else return T(Wrapping<T>(a) * Wrapping<T>(b));
}
FUNCTION negative(T x) {
    if constexpr (is_float<T>) return -x;
    else return subtract(T(0), x);
}
FUNCTION absolute(T x) {
    if constexpr (is_float<T>) return fabs(x);
    else if constexpr (is_signed<T>) return x < 0 ? negative(x) : x;
    else return x;
}
// At the largest float, CUDA's own `hypot` is one ulp too large, and so overflows.
FUNCTION hypot(T a, T b) {
    const T x = fabs(a), y = fabs(b);
    return least(x, y) < greatest(x, y) * T(0x1p-30f) ? greatest(x, y) : rough_hypot(a, b);
}
FUNCTION divide(T a, T b) { return a / b; }
FUNCTION positive(T x) { return x; }
FUNCTION conjugate(T x) { return x; }
FUNCTION square(T x) { return multiply(x, x); }
FUNCTION reciprocal(T x) {
    if constexpr (is_float<T>) return 1 / x;
    else return cast<T>(1 / f64(x));
}
FUNCTION sign(T x) { return x > 0 ? T(1) : x == 0 ? T(0) : x != x ? x : T(-1); }
FUNCTION heaviside(T x, T at_zero) { return x != x ? x : x == 0 ? at_zero : T(x > 0); }

// Integers are whole already. The overloads above take the floats.
FUNCTION floor(T x) { return x; }
FUNCTION ceil(T x) { return x; }
FUNCTION trunc(T x) { return x; }

FUNCTION fmod(T a, T b) { return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b); }

FUNCTION remainder(T a, T b) {
    const T rest = fmod(a, b);
    if constexpr (is_float<T>) {
        if (rest == 0) return copysign(T(0), b);
    }
    if constexpr (is_float<T> || is_signed<T>) {
        if (rest != 0 && (rest < 0) != (b < 0)) return rest + b;
    }
    return rest;
}

FUNCTION floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0) return a / b;
        const T rest = fmod(a, b);
        const T quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
        if (quotient == 0) return copysign(T(0), a / b);
        return floor(quotient) + T(quotient - floor(quotient) > T(0.5f));
    } else if constexpr (is_signed<T>) {
        if (b == 0 || b == -1) return multiply(a, b);
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
    } else {
        return b == 0 ? 0 : a / b;
    }
}

FUNCTION power(T base, T exponent) {
    T result = 1;
    for (Bits<T> left = exponent; left; left >>= 1, base = square(base))
        if (left & 1) result = multiply(result, base);
    return result;
}
FUNCTION float_power(T base, T exponent) { return power(base, exponent); }

FUNCTION gcd(T a, T b) {
    Bits<T> larger = absolute(a), smaller = absolute(b);
    while (smaller) {
        const Bits<T> rest = larger % smaller;
        larger = smaller;
        smaller = rest;
    }
    return larger;
}
FUNCTION lcm(T a, T b) {
    const Bits<T> common = gcd(a, b);
    return common ? multiply(T(Bits<T>(absolute(a)) / common), absolute(b)) : T(0);
}

FUNCTION bitwise_and(T a, T b) { return a & b; }
FUNCTION bitwise_or(T a, T b) { return a | b; }
FUNCTION bitwise_xor(T a, T b) { return a ^ b; }
FUNCTION invert(T x) {
    if constexpr (is_bool<T>) return !x;
    else return ~x;
}
FUNCTION left_shift(T x, T by) { return u64(by) < 8 * sizeof(T) ? T(Wrapping<T>(x) << by) : T(0); }
FUNCTION right_shift(T x, T by) { return u64(by) < 8 * sizeof(T) ? T(x >> by) : T(x >> (8 * sizeof(T) - 1) >> 1); }
template <class T> INLINE u8 bitwise_count(T x) {
#ifdef __CUDACC__
    return __popcll(Bits<T>(absolute(x)));
#else
    return __builtin_popcountll(Bits<T>(absolute(x)));
#endif
}

PREDICATE logical_not(T x) { return !cast<bool>(x); }
PREDICATE logical_and(T a, T b) { return cast<bool>(a) && cast<bool>(b); }
PREDICATE logical_or(T a, T b) { return cast<bool>(a) || cast<bool>(b); }
PREDICATE logical_xor(T a, T b) { return cast<bool>(a) != cast<bool>(b); }
PREDICATE isnan(T x) { return x != x; }
PREDICATE isinf(T x) {
    if constexpr (is_float<T>) return fabs(x) == infinity<T>();
    else return false;
}
PREDICATE isfinite(T x) { return !np::isnan(x) && !np::isinf(x); }
PREDICATE signbit(T x) { return bit_cast<Bits<T>>(x) >> (8 * sizeof(T) - 1); }

FUNCTION maximum(T a, T b) { return a > b || a != a ? a : b; }
FUNCTION minimum(T a, T b) { return a < b || a != a ? a : b; }
FUNCTION fmax(T a, T b) { return a >= b || b != b ? a : b; }
FUNCTION fmin(T a, T b) { return a <= b || b != b ? a : b; }

// These are macros because variables would be written into every kernel's PTX.
#define PI 3.141592653589793
#define LN2 0.6931471805599453
#define LN10 2.302585092994046
FUNCTION degrees(T x) { return x * (T(180) / T(PI)); }
FUNCTION radians(T x) { return x * (T(PI) / T(180)); }
FUNCTION rad2deg(T x) { return degrees(x); }
FUNCTION deg2rad(T x) { return radians(x); }
FUNCTION logaddexp(T a, T b) {
    return a == b ? a + T(LN2) : maximum(a, b) + log1p(exp(-fabs(a - b)));
}
FUNCTION logaddexp2(T a, T b) {
    return a == b ? a + 1 : maximum(a, b) + log1p(exp2(-fabs(a - b))) * T(1 / LN2);
}
FUNCTION spacing(T x) {
    return np::isinf(x) ? x - x : nextafter(x, x < 0 ? -infinity<T>() : infinity<T>()) - x;
}
FUNCTION ldexp(T x, i64 exponent) { return ldexp(x, i32(greatest(-9999LL, least(exponent, 9999LL)))); }

// The parts of the functions that have two results.
FUNCTION fraction(T x) { return copysign(np::isinf(x) ? T(0) : x - trunc(x), x); }
FUNCTION mantissa(T x) {
    i32 unused;
    return frexp(x, &unused);
}
template <class T> INLINE i32 exponent(T x) {
    i32 found = 0;
    if (np::isfinite(x)) frexp(x, &found);
    return found;
}

}  // namespace np

// Where Python's own numbers differ from NumPy's.
namespace py {

// `int(x)` of a finite float, wrapped to 64 bits.
INLINE i64 wrapped(f64 x) {
    if (np::fabs(x) < 0x1p63) return i64(x);
    const i64 low = i64(u64(np::fmod(np::fabs(x), 0x1p64)));
    return x < 0 ? np::negative(low) : low;
}

// `round(x, digits)`. Scaling by a power of ten can round a value to an exact tie. The rounding
// error of the scaling then decides which way to go.
INLINE f64 round(f64 x, i64 digits) {
    if (!np::isfinite(x) || digits > 308) return x;
    if (digits < -308) return 0 * x;
    f64 scale = 1;
    for (i64 left = np::absolute(digits); left > 0; --left) scale *= 10;
    const f64 scaled = digits < 0 ? x / scale : x * scale;
    if (!(np::fabs(scaled) < 0x1p53)) return x;
    const f64 lost = digits < 0 ? ::fma(-scaled, scale, x) : ::fma(x, scale, -scaled);
    f64 whole = np::rint(scaled);
    if (np::fabs(whole - scaled) == 0.5 && lost != 0) whole = scaled + np::copysign(0.5, lost);
    return np::copysign(digits < 0 ? whole * scale : whole / scale, x);
}

}  // namespace py
