#include "dispatch.h"

int ss_path = SS_PORTABLE;

static int supported_path(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("popcnt"))
        return SS_AVX2;
#endif
    return SS_PORTABLE;
}

int ss_choose_path(int widest) {
    const int supported = supported_path();
    return ss_path = widest < supported ? widest : supported;
}
