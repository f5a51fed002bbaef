"""A VNN-LIB file's text as nested lists of words.

Z3's parser would run a file's commands. The `vnnlib` package (1.0.2) reads only version 2, refuses exponents,
passes over all that follows a NUL, and crashes the process on deep nesting.
"""

import re
from itertools import islice
from typing import Any

from boxwood.errors import InputError

MAX_NESTING = 100

# A comment, or else a bracket, a name with its indices or its shape, any other word, a string,
# a quoted symbol, or a quote that is never closed.
_TOKEN = re.compile(r""";[^\n\r]*|([()]|[A-Za-z]\w*+\s*+\[[\d\s,]*+\]|[^\s();"|]+|"[^"]*"|\|[^|]*\||["|])""")


def commands_in(text: str, max_tokens: int) -> list[Any]:
    tokens = [match[1] for match in islice(_TOKEN.finditer(text), max_tokens + 1)]
    if len(tokens) > max_tokens:
        raise InputError(
            f"it has over {max_tokens:,} words and brackets, which is the limit for this network"
        )
    if '"' in tokens or "|" in tokens:
        raise InputError("a quote is never closed; is the file cut short?")
    stack: list[list[Any]] = [[]]
    for token in filter(None, tokens):
        if token == "(":
            stack[-1].append(inner := [])  # type: ignore[var-annotated]
            stack.append(inner)
        elif token != ")":
            stack[-1].append(token)
        elif stack.pop() is not None and not stack:
            raise InputError("it has a ')' too many")
        if len(stack) > MAX_NESTING:
            raise InputError(f"it is nested over {MAX_NESTING} deep, which is the limit")
    if len(stack) > 1:
        raise InputError("a '(' is never closed; is the file cut short?")
    return stack[0]


def shown(expression: Any) -> str:
    """Enough of it to find it by."""
    if isinstance(expression, str):
        return expression[:40]
    return f"({' '.join(part[:40] if isinstance(part, str) else '(...)' for part in expression[:4])})"
