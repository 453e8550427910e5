// The number types of the kernel language, and the casts between them.
// No header here includes a standard one: that would multiply the time to compile.
#pragma once

#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
#define ON_DEVICE true
#else
#define INLINE inline __attribute__((always_inline))
#define ON_DEVICE false
#define memcpy __builtin_memcpy
#endif

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// The 16-bit floats ("halves") only hold bits. Their arithmetic is done in f32 and rounded back, as
// in NumPy.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <class T> struct Complex { T real, imag; };
using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_bool = is_same<T, bool>;
template <class T> constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T> constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <class T> constexpr bool is_complex = is_same<T, c64> || is_same<T, c128>;
template <class T>
constexpr bool is_signed = is_same<T, i8> || is_same<T, i16> || is_same<T, i32> || is_same<T, i64>;

template <int Bytes> struct UnsignedOf { using type = u64; };
template <> struct UnsignedOf<1> { using type = u8; };
template <> struct UnsignedOf<2> { using type = u16; };
template <> struct UnsignedOf<4> { using type = u32; };
template <class T> using Bits = typename UnsignedOf<sizeof(T)>::type;
// Integer arithmetic is done in this type, where overflow wraps.
template <class T> using Wrapping = typename UnsignedOf<sizeof(T) == 8 ? 8 : 4>::type;

template <class To, class From> INLINE To bit_cast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> INLINE T infinity() { return T(bit_cast<f32>(0x7f800000u)); }
template <class T> INLINE T not_a_number() { return T(bit_cast<f32>(0x7fc00000u)); }
template <class T> INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T greatest(T a, T b) { return a < b ? b : a; }
INLINE i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }

INLINE f32 widened(bf16 x) { return bit_cast<f32>(u32(x.bits) << 16); }

INLINE bf16 rounded_to_bf16(f32 x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    bf16 rounded;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
    return rounded;
#else
    const u32 bits = bit_cast<u32>(x);
    if (x != x) return {u16(bits >> 16 | 0x40)};
    return {u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

#ifdef __CUDACC__
INLINE f32 widened(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

INLINE f16 rounded_to_f16(f32 x) {
    f16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
    return half;
}
#else
INLINE f32 widened(f16 x) {
    const u32 sign = u32(x.bits & 0x8000) << 16, rest = u32(x.bits & 0x7fff) << 13;
    if (rest >= 0x0f800000) return bit_cast<f32>(sign | 0x7f800000 | rest);
    return bit_cast<f32>(sign | bit_cast<u32>(bit_cast<f32>(rest) * 0x1p112f));
}

INLINE f16 rounded_to_f16(f32 x) {
    const u32 sign = bit_cast<u32>(x) >> 16 & 0x8000, rest = bit_cast<u32>(x) & 0x7fffffff;
    if (rest >= 0x47800000) return {u16(sign | (x != x ? 0x7e00 : 0x7c00))};
    // For a subnormal result, adding 0.5 leaves its bits, rounded, in the low bits of the sum.
    if (rest < 0x38800000) return {u16(sign | bit_cast<u32>(bit_cast<f32>(rest) + 0.5f))};
    return {u16(sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13)};
}
#endif

// Rounds an inexact value to an odd last bit. Rounding that to a 16-bit float then gives the same
// result as rounding `x` directly.
INLINE f32 rounded_to_odd(f64 x) {
    const f32 near = f32(x);
    if (f64(near) == x || x != x) return near;
    const bool too_far = x > 0 ? f64(near) > x : f64(near) < x;
    return bit_cast<f32>((bit_cast<u32>(near) - too_far) | 1);
}

// Converts a float to an integer. C++ leaves the result undefined if it does not fit, so this gives
// what NumPy gives on x86-64.
template <class To, class From> INLINE To truncated(From x) {
    if constexpr (is_same<To, u64>) {
        const From top = From(0x1p63f);
        return x >= top ? u64(truncated<i64>(x - top)) ^ 1ull << 63 : u64(truncated<i64>(x));
    } else if constexpr (sizeof(To) == 8 || is_same<To, u32>) {
        return To(x >= From(-0x1p63f) && x < From(0x1p63f) ? i64(x) : i64(1ull << 63));
    } else {
        return To(x >= From(-0x1p31f) && x < From(0x1p31f) ? i32(x) : i32(1u << 31));
    }
}

// NumPy's `astype`.
template <class To, class From> INLINE To cast(From x) {
    if constexpr (is_same<To, From>) {
        return x;
    } else if constexpr (is_half<From>) {
        return cast<To>(widened(x));
    } else if constexpr (is_complex<To>) {
        using Part = decltype(To::real);
        if constexpr (is_complex<From>) return {Part(x.real), Part(x.imag)};
        else return {Part(x), Part(0)};
    } else if constexpr (is_complex<From>) {
        if constexpr (is_bool<To>) return x.real != 0 || x.imag != 0;
        else return cast<To>(x.real);
    } else if constexpr (is_same<To, f16>) {
        if constexpr (is_same<From, f64>) return rounded_to_f16(rounded_to_odd(x));
        else return rounded_to_f16(f32(x));
    } else if constexpr (is_same<To, bf16>) {
        return rounded_to_bf16(f32(x));
    } else if constexpr (is_float<From> && !is_float<To> && !is_bool<To>) {
        return truncated<To>(x);
    } else {
        return To(x);
    }
}

// Compares `a` and `b` without rounding either. The result is negative if a < b, zero if a == b,
// positive if a > b, and NaN if either is NaN.
INLINE i32 order(i64 a, u64 b) { return a < 0 || u64(a) < b ? -1 : u64(a) > b; }
INLINE i32 order(u64 a, i64 b) { return -order(b, a); }
INLINE f64 order(i64 a, f64 b) {
    if (f64(a) != b) return f64(a) - b;
    return b >= 0x1p63 ? -1 : f64(a - i64(b));
}
INLINE f64 order(f64 a, i64 b) { return -order(b, a); }
