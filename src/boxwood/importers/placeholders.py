"""Files that stand where a model or a table should be, and hold neither."""

from pathlib import Path

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LARGEST = 1024


def placeholder_fault(path: Path) -> str:
    """What such a file is, and the way out. Empty for any other, and for a pipe, which is left unread."""
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST:
            return ""
        content = path.read_bytes()
    except OSError:  # whoever reads it next says why
        return ""
    if content.startswith(_LFS_POINTER):
        return "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
    return "" if content.strip() else "it is empty; save or copy it again"
