/* Chooses the vector path at run time. */
#pragma once

#define SS_PORTABLE 0
#define SS_AVX2 1

/* The path in use. Every path gives identical results. */
extern int ss_path;

/* Use the widest path that this processor has, up to `widest`, and return it. */
int ss_choose_path(int widest);
