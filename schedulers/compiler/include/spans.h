// Interval arithmetic, with which `_bounds.py` proves a loop's indices before the loop starts.
#pragma once
#include "ufuncs.h"

// The interval from `low` to `high`, inclusive. `is_known` is false if nothing is known of the
// value, as when the arithmetic came close to wrapping.
struct Span {
    i64 low, high;
    bool is_known;
};

INLINE bool is_small(Span span, i64 limit) { return span.is_known && -limit < span.low && span.high < limit; }
INLINE bool can_add(Span a, Span b) { return is_small(a, 1LL << 61) && is_small(b, 1LL << 61); }

INLINE Span span_at(i64 point) { return {point, point, true}; }
INLINE Span span_below(i64 count) { return {0, count > 0 ? count - 1 : 0, true}; }
INLINE bool span_is_inside(Span span, i64 extent) { return span.is_known && 0 <= span.low && span.high < extent; }

INLINE Span span_add(Span a, Span b) { return {np::add(a.low, b.low), np::add(a.high, b.high), can_add(a, b)}; }
INLINE Span span_subtract(Span a, Span b) {
    return {np::subtract(a.low, b.high), np::subtract(a.high, b.low), can_add(a, b)};
}

INLINE Span span_multiply(Span a, Span b) {
    const i64 p = np::multiply(a.low, b.low), q = np::multiply(a.low, b.high);
    const i64 r = np::multiply(a.high, b.low), s = np::multiply(a.high, b.high);
    const bool is_known = is_small(a, 1LL << 31) && is_small(b, 1LL << 31);
    return {least(least(p, q), least(r, s)), greatest(greatest(p, q), greatest(r, s)), is_known};
}

INLINE Span span_floor_divide(Span a, Span b) {
    if (!a.is_known || !b.is_known || a.low < 0 || b.low <= 0) return {0, 0, false};
    return {a.low / b.high, a.high / b.low, true};
}

INLINE Span span_remainder(Span, Span b) { return {0, np::subtract(b.high, 1LL), b.is_known && b.low > 0}; }
