"""A short cut for the commonest span: a model call that differs from the last only in its token counts."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, Final, NamedTuple

from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Step
from steadyspan.dialects.table import Field
from steadyspan.runs.run import Invocation
from steadyspan.runs.usage import Usage

_VARYING: Final[tuple[Field, ...]] = (
    "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "response_id",
)  # fmt: skip
_MAX_SHAPES: Final = 256

Getter = Callable[[Mapping[str, Any]], Any]


class Shape(NamedTuple):
    """How to read spans that have the same attribute keys."""

    fixed: Getter  # All that the reader looks at, but for the tokens and the response's id.
    input_key: str
    output_key: str
    cache_keys: tuple[str, str] | None


# The last plain model span under one parent: its keys, `fixed`, what that gave, its scope, the rest of
# its Shape, and where it went. A bare tuple, which unpacks in one step.
Lane = tuple[tuple[str, ...], Getter, Any, Any, str, str, tuple[str, str] | None, Invocation, Usage]


class Lanes:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._shapes: dict[tuple[str, tuple[str, ...]], Shape | None] = {}

    def open(self, scope: Any, values: Mapping[str, Any], step: Step, to: Invocation) -> Lane | None:
        """The lane for spans like this one, which has just been read and judged in full, if it is plain."""
        if not step.is_plain() or step.node or step.parent_node:
            return None
        if step.cache_read_tokens or step.cache_write_tokens:
            return None  # Only the reader can tell whether the input holds them.
        keys = tuple(values)
        if (known := (scope.name if scope else "", keys)) not in self._shapes:
            if len(self._shapes) >= _MAX_SHAPES:
                self._shapes = {}
            self._shapes[known] = self._shape(known[0], values)
        if not (shape := self._shapes.get(known)):
            return None
        usage = to.usage_of((step.provider, step.model))
        return (keys, shape.fixed, shape.fixed(values), scope, *shape[1:], to, usage)

    def _shape(self, scope: str, values: Mapping[str, Any]) -> Shape | None:
        dialect = self._reader.dialect(scope, values)
        fields = dialect.table.fields if dialect else {}
        first = [next(iter(fields.get(field, ())), None) for field in _VARYING]
        input_key, output_key, read_key, write_key, _ = (key if isinstance(key, str) else "" for key in first)
        by_name = dialect and any(rule.when == "model" for rule in dialect.table.rules)
        if (
            by_name
            or input_key not in values
            or output_key not in values
            or read_key in values
            or write_key in values
        ):
            return None
        matter = (key for key in values if key in self._reader.keys or key.startswith(self._reader.prefixes))
        fixed = itemgetter(*(key for key in matter if key not in first))
        return Shape(fixed, input_key, output_key, None)
