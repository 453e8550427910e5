// `math.fsum`, by CPython's method: the exact sum is kept as floats whose bits do not overlap.
#pragma once
#include "ufuncs.h"

struct ExactSum {
    // An f64's range of exponents is about 40 times its 53 bits of precision, and parts that fit in
    // one float are merged. So this many parts are enough.
    static constexpr int most = 64;
    f64 parts[most];  // smallest first
    int count = 0;
    // The sum of the items that are not finite, and of the infinite ones alone.
    f64 special = 0, infinities = 0;

    // Returns false if the sum overflows.
    INLINE bool add(f64 x) {
        if (!np::isfinite(x)) {
            special += x;
            infinities += np::isinf(x) ? x : 0;
            count = 0;
            return true;
        }
        int kept = 0;
        for (int k = 0; k < count; ++k) {
            const f64 y = parts[k], high = x + y;
            const f64 low = np::fabs(x) < np::fabs(y) ? x - (high - y) : y - (high - x);
            if (low != 0) parts[kept++] = low;
            x = high;
        }
        if (!np::isfinite(x) || kept == most) return false;
        if (x != 0) parts[kept++] = x;
        count = kept;
        return true;
    }

    INLINE f64 rounded() const {
        if (special != 0 || !count) return special;
        int k = count - 1;
        f64 high = parts[k], low = 0;
        while (k > 0 && low == 0) {
            const f64 x = high, y = parts[--k];
            high = x + y;
            low = y - (high - x);
        }
        // `low` may look like an exact tie. If the next part has the same sign, the true sum is
        // past the tie, so round that way.
        if (k > 0 && (low < 0) == (parts[k - 1] < 0)) {
            const f64 beyond = high + 2 * low;
            if (beyond - high == 2 * low) high = beyond;
        }
        return high;
    }
};
