// The derivative of `lgamma`.
#pragma once
#include "ufuncs.h"

namespace np {

// Reflection and recurrence move `x` up to 10 or more, where the asymptotic series is accurate to
// the precision of an f64.
FUNCTION digamma(T x) {
    T sum = 0;
    if (x <= 0) {
        sum = -T(PI) / tan(T(PI) * (x - rint(x)));
        x = 1 - x;
    }
    for (; x < 10; x += 1) sum -= 1 / x;
    const T z = 1 / (x * x);
    const T tail = T(1. / 240) - z * (T(1. / 132) - z * (T(691. / 32760) - z * T(1. / 12)));
    return sum + log(x) - T(0.5) / x - z * (T(1. / 12) - z * (T(1. / 120) - z * (T(1. / 252) - z * tail)));
}

}  // namespace np
