"""Reads a TOML file, within limits that keep a small file from taking much time or memory."""

import re
import tomllib
from pathlib import Path
from typing import Any

from boxwood.errors import InputError

_MOST_BYTES = 10 << 20
_MOST_LEVELS = 32
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
# The parser's time and memory grow with the square of a key's parts, so these are counted first.
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{_MOST_LEVELS}}}")
_TOO_DEEP = f"its keys or lists are nested more than {_MOST_LEVELS} deep"


def read_toml(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"it is over {_MOST_BYTES >> 20} MB, too large for an audit file")
        if _LONG_KEY.search(text := content.decode("utf-8-sig")):
            raise InputError(_TOO_DEEP)
        keys = tomllib.loads(re.sub("\r\n?", "\n", text))
        _check_value(keys, "", 0)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except RecursionError:
        raise InputError(f"{file}: {_TOO_DEEP}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{file} is not a TOML file in UTF-8: {error}") from error
    except ValueError:  # Python's own limit on an integer's digits
        raise InputError(f"{file} has a whole number beyond 64 bits; shorten it") from None
    return keys


def _check_value(value: Any, key: str, depth: int) -> None:
    if depth > _MOST_LEVELS:
        raise InputError(_TOO_DEEP)
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError(f"{key} is a whole number beyond 64 bits; write it as in 1e30")
    if isinstance(value, str) and "\0" in value:
        raise InputError(f"{key} holds a NUL character; remove it")
    if isinstance(value, dict):
        for name, item in value.items():
            _check_value(item, name, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check_value(item, key, depth + 1)
