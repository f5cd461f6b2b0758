/* Defines and calls routines that have a twin for each vector path. Private to the C files. */
#pragma once
#include "dispatch.h"

/* CHOSEN(name) is `name##_scalar` or `name##_avx2`, whichever is in use.
   ON_EACH_PATH defines both, and `name` to call them, from plain loops in `name##_body`. */
#if defined(__x86_64__)
#define WITH_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define CHOSEN(name) (ss_path == SS_AVX2 ? name##_avx2 : name##_scalar)
#define ON_EACH_PATH(type, name, parameters, arguments)                                              \
    __attribute__((noinline)) static type name##_scalar parameters { return name##_body arguments; } \
    WITH_AVX2 static type name##_avx2 parameters { return name##_body arguments; }                   \
    static type name parameters { return CHOSEN(name) arguments; }
#else
#define CHOSEN(name) name##_scalar
#define ON_EACH_PATH(type, name, parameters, arguments) \
    static type name parameters { return name##_body arguments; }
#endif
