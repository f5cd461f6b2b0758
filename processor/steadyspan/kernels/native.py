"""Loads the compiled kernels, chooses their vector path, and gives them their words."""

import os
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any

from steadyspan.kernels import _native  # type: ignore[attr-defined]

ffi: Any = _native.ffi
lib: Any = _native.lib

_PATHS = ("portable", "avx2")
_widest = os.environ.get("STEADYSPAN_SIMD", "").strip().lower()
VECTOR_PATH: str = _PATHS[lib.ss_choose_path(_PATHS.index(_widest) if _widest in _PATHS else len(_PATHS))]

WORDS: dict[str, dict[str, str]] = tomllib.loads(
    Path(import_module("steadyspan.semconv").__path__[0], "words.toml").read_text(encoding="utf-8")
)

for _meaning, _words in WORDS["texts"].items():
    lib.ss_add_words(_text := _words.encode(), len(_text), getattr(lib, f"SS_{_meaning.upper()}"))
lib.ss_seed_vectors()
