"""Compile ckernels/ into `steadyspan.kernels._native`. Each .c file's header is its cffi interface."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

from cffi import FFI

ROOT = Path("ckernels")
SOURCES = sorted(ROOT.rglob("*.c"))
HEADERS = {str(c.relative_to(ROOT).with_suffix(".h")): c.with_suffix(".h").read_text() for c in SOURCES}
INCLUDES = {name: re.findall(r'#include "(.+)"', text) for name, text in HEADERS.items()}
ORDER = list(TopologicalSorter(INCLUDES).static_order())

# A kernel call is shorter than a thread switch, so it keeps the GIL. That also makes it atomic.
KEEP_THE_GIL = """
#undef Py_BEGIN_ALLOW_THREADS
#undef Py_END_ALLOW_THREADS
#define Py_BEGIN_ALLOW_THREADS {
#define Py_END_ALLOW_THREADS }
"""

builder = FFI()
for name in ORDER:
    builder.cdef(re.sub(r"(?m)^#(?!define \w+ \d+\b).*$", "", HEADERS[name]))
builder.set_source(
    "steadyspan.kernels._native",
    KEEP_THE_GIL + "".join(f'#include "{name}"\n' for name in ORDER),
    sources=[str(source) for source in SOURCES],
    depends=[str(header) for header in ROOT.rglob("*.h")],
    include_dirs=[str(ROOT)],
    libraries=["m"],
    # Fused multiply-adds round differently, and replicas on any processor must agree.
    extra_compile_args=["-std=c11", "-O3", "-ffp-contract=off", "-fvisibility=hidden"],
)
