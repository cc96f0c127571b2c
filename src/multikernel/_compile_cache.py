"""Names and locking for the entries of numba's cache, which prevent loading stale or incompatible machine code.

numba invalidates an entry when the function's source file changes, but not when an imported function or constant
does. It also lists the entries for all CPU types in one unlocked index with numbered data files, so two node types
that compile concurrently can overwrite each other's code. A name that depends on the imported sources and on the
CPU avoids both problems. Processes that compile one function for different signatures still share its index, so
writes to it are locked.
"""

import ast
import hashlib
import logging
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core.registry import cpu_target


@cache
def compute_cache_tag(source: Path, root: Path = Path(__file__).parents[1]) -> str:
    """Return a digest of the CPU type, of `source`, and of the modules under `root` that it imports transitively."""
    sources = [source]
    for path in sources:  # The list grows during this breadth-first search.
        sources += _find_imported_files(path, root).difference(sources)
    return hashlib.sha256(b"".join([_get_cpu_id().encode(), *map(Path.read_bytes, sorted(sources))])).hexdigest()[:12]


def lock_cache_writes(dispatcher: Any) -> Any:
    """Make a numba dispatcher acquire a file lock while it writes a cache entry.

    If the lock times out, or `flock` fails with ENOLCK or EOPNOTSUPP (FileLock itself handles only ENOSYS), the entry
    is written without the lock; otherwise every process would recompile. A failed write loses only that entry.
    """
    if not hasattr(dispatcher, "_cache"):  # With NUMBA_DISABLE_JIT, the dispatcher is the Python function.
        return dispatcher
    save_without_lock = dispatcher._cache.save_overload

    def save_with_lock(signature: Any, data: Any) -> None:
        with suppress(OSError), ExitStack() as exit_stack:
            with suppress(OSError):
                exit_stack.enter_context(FileLock(Path(dispatcher._cache.cache_path, "numba.lock"), timeout=10))
            save_without_lock(signature, data)

    dispatcher._cache.save_overload = save_with_lock
    return dispatcher


def announce_cache_misses(dispatcher: Any) -> Any:
    """Make a numba dispatcher log why it is slow when it finds no cache entry, once for each process."""
    if not hasattr(dispatcher, "_cache"):
        return dispatcher
    load_silently = dispatcher._cache.load_overload

    def load_or_announce(signature: Any, context: Any) -> Any:
        if (result := load_silently(signature, context)) is None:
            _log_compilation()
        return result

    dispatcher._cache.load_overload = load_or_announce
    return dispatcher


@cache
def _log_compilation() -> None:
    logging.getLogger("multikernel").warning(
        "multikernel is compiling numerical code; later runs load it from a cache."
    )


def _get_cpu_id() -> str:
    """Return the architecture, model and features of the CPU that numba compiles for."""
    return repr(cpu_target.target_context.codegen().magic_tuple())


@cache
def _find_imported_files(source: Path, root: Path) -> set[Path]:
    """Return the files of this package that `source` imports. Compiled code cannot use a function-level import."""
    imports = [node for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.Import | ast.ImportFrom)]
    names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for node in imports for alias in node.names]
    files = set()
    for path in (root.joinpath(*name.split(".")) for name in names if name.startswith("multikernel.")):
        # The name is either a module or an attribute of its parent.
        candidates = (Path(f"{module}{suffix}") for module in (path, path.parent) for suffix in (".py", "/__init__.py"))
        files.add(next(filter(Path.is_file, candidates), source))
    return files
