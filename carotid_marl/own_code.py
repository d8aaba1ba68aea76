"""A user's own classes and functions, named as `module:attribute`."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import Field

from carotid_marl.errors import UsageError

CodeName = Annotated[str, Field(pattern=r"^\w+(\.\w+)*:\w+$")]
IMPORT_OPTION: dict[str, Any] = {
    "action": "append",
    "dest": "imports",
    "default": [],
    "metavar": "MODULE",
    "help": "a Python module that you trust, for a model or an experiment that has code of its own",
}


def import_own(module: str) -> ModuleType:
    """From wherever Python looks, or else from the working directory."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(f"cannot import {module}: {error}") from error


def named(name: str) -> Any:
    """Imports it, so the name must come from the user."""
    module, _, attribute = name.partition(":")
    if not hasattr(imported := import_own(module), attribute):
        raise UsageError(f"{module} has no '{attribute}'")
    return getattr(imported, attribute)


def require_imported(name: str) -> None:
    """For a name in a model folder, which anyone may have written."""
    module, _, attribute = name.partition(":")
    if module not in sys.modules or attribute not in vars(sys.modules[module]):
        raise UsageError(
            f"this model needs the code {name}; if you trust it, give --import {module}, or import it in Python first"
        )
