"""A hash of a user's estimator that changes with its parameters and with its code."""

import dis
import hashlib
import io
import pickle
import secrets
import sys
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_INSTALLED = (
    *{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")},
    str(Path(__file__).parents[1]),
)
_CACHED_FUNCTIONS: set[Any] = {type(lru_cache(len))}
_BOOKKEEPING = (
    "__dict__",
    "__weakref__",
    "__doc__",
    "__slotnames__",
    "__firstlineno__",
    "_abc_impl",
)


def fingerprint(estimator: Any) -> str:
    stream = io.BytesIO()
    try:
        _Describer(stream).dump(estimator)
    except Exception:  # what cannot be described is never taken for the same again
        return secrets.token_hex()
    return hashlib.sha256(stream.getvalue()).hexdigest()


def is_users_code(module: ModuleType | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's, rather than a library."""
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and not _is_installed(str(file))


class _Describer(pickle.Pickler):
    """Pickles code by its content, where `pickle` would only give its name. It is never loaded."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._described: set[int] = set()

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _CACHED_FUNCTIONS:  # which would be pickled by its name
            return tuple, ([value.__wrapped__],)
        if (
            not isinstance(
                value,
                type | FunctionType | ModuleType | CodeType | property | classmethod | staticmethod,
            )
            or value is tuple
        ):
            return NotImplemented
        is_new = id(value) not in self._described  # code can refer to itself
        self._described.add(id(value))
        return tuple, ([getattr(value, "__name__", ""), *(_content(value) if is_new else ())],)


def _content(value: Any) -> Iterator[Any]:
    if isinstance(value, property):
        yield value.fget
    elif isinstance(value, classmethod | staticmethod):
        yield value.__func__
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names)
        yield [path.read_bytes() for path in _imported_files(value)]
    else:
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        yield from _own_content(value) if is_users_code(module) else _library_content(module)


def _imported_files(code: CodeType) -> list[Path]:
    """List the user's files that code imports when it runs, and those that they import."""
    found: set[Path] = set()
    pending = [code]
    while pending:
        code = pending.pop()
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname == "IMPORT_NAME":
                new = set(_files_named(step.argval, Path(code.co_filename).parent)) - found
                pending += [compile(path.read_bytes(), path, "exec") for path in new]
                found |= new
    return sorted(found)


def _files_named(module: str, here: Path) -> Iterator[Path]:
    """Yield every file of the user's modules and packages that an import could mean."""
    # A relative import starts in a package that holds the importing file.
    packages = takewhile(lambda folder: (folder / "__init__.py").exists(), here.parents)
    if not (name := module.partition(".")[0]):  # from . import something
        yield from (path for folder in (here, *packages) for path in folder.glob("*.py"))
        return
    for folder in (here, *packages, *map(Path, sys.path)):
        if not _is_installed(str(place := (folder / name).absolute())):
            yield from (*place.parent.glob(f"{name}.py"), *place.rglob("*.py"))


def _is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED) or "site-packages" in path


def _own_content(value: type | FunctionType | ModuleType) -> Iterator[Any]:
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__, cells)
        yield {
            name: value.__globals__[name]
            for name in _names(value.__code__)
            if name in value.__globals__
        }
    elif isinstance(value, ModuleType):
        yield {name: member for name, member in vars(value).items() if not name.startswith("__")}
    else:
        # scikit-learn adds the set_*_request methods, which follow from the others.
        members = {
            k: v
            for k, v in vars(value).items()
            if k not in _BOOKKEEPING and not k.endswith("_request")
        }
        yield from (value.__bases__, members)


def _library_content(module: Any) -> Iterator[Any]:
    yield str(getattr(sys.modules[module.__name__.partition(".")[0]], "__version__", ""))
    if (file := getattr(module, "__file__", None)) and file.endswith(".py"):
        yield hashlib.sha256(Path(file).read_bytes()).digest()


def _names(code: CodeType) -> list[str]:
    inner = (
        name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)
    )
    return [*code.co_names, *inner]
