"""Defers the compilation of regular expressions that most processes never use."""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        # Storing the bound method makes later calls as fast as on the compiled pattern.
        value = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return value


def compile_lazily(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return a proxy for `re.compile(pattern, flags)` that compiles on its first use.

    A character class with a CJK range takes 2 to 10 ms to compile. Call the proxy's methods: the
    functions of `re` do not accept it.
    """
    return cast("re.Pattern[str]", _LazyPattern(pattern, flags))
