"""Typed settings, loaded from YAML, that refuse unknown keys and bad values."""

import json
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, TypeVar

import pydantic
import yaml

from carotid_marl.errors import UsageError

BUNDLED_FOLDERS = ("rllib_configs", "envs", "policies")
_PACKAGE = Path(__file__).parent
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent  # Installed, or a checkout.


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    nearest = get_close_matches(str(name), list(known), n=1, cutoff=0)
    return f"unknown {kind} '{name}'" + (f"; the nearest is '{nearest[0]}'" if nearest else "")


class _Loader(yaml.CSafeLoader):
    """Refuses a repeated key, which YAML would let overwrite the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold keys and values")
    return content


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def find_file(name: str | Path, folder: Path, chain: tuple[Path, ...]) -> Path:
    """Looks in `folder`, its parent, the working directory and the package. `chain` holds the files that led here."""
    places = (folder, folder / "..", Path(), BUNDLED)
    path = next((place / name for place in places if (place / name).is_file()), Path(name))
    if path.resolve() in chain:
        raise UsageError(f"{path} is its own base")
    return path


def expand(
    source: str | Path | Mapping[str, Any] | None, folder: Path = Path(), chain: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """The keys of a YAML file or a mapping, laid over those of the file that its `base` names."""
    if isinstance(source, str | Path):
        path = find_file(source, folder, chain)
        return expand(read_yaml(path), path.parent, (*chain, path.resolve()))
    if not isinstance(source, Mapping | None):
        raise UsageError(f"expected keys and values or the path of a YAML file, not {source!r}")
    keys = dict(source or {})
    base = keys.pop("base", None)
    return merged(expand(base, folder, chain), keys) if base else keys


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_name("key", key, cls.model_fields))
        return values

    @classmethod
    def load(cls, source: "str | Path | Mapping[str, Any] | Self | None" = None) -> Self:
        if isinstance(source, Settings):
            return source
        return cls.checked(expand(source))

    @classmethod
    def checked(cls, keys: Mapping[str, Any]) -> Self:
        """From keys alone: no `base` file is opened."""
        try:
            return cls.model_validate(keys)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or cls.__name__
            given = "" if isinstance(problem["input"], Mapping) else f" (got {problem['input']!r})"
            raise UsageError(f"{place}: {problem['msg'].removeprefix('Value error, ')}{given}") from None


Stored = TypeVar("Stored", bound=Settings)


def read_versioned(
    path: Path,
    kind: type[Stored],
    content: bytes | None = None,
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Stored:
    """A JSON file that this project wrote, or its `content`. A later release's format is refused by name.

    The keys of an earlier format pass through `upgrade`.
    """
    try:
        keys = json.loads(content or path.read_bytes())
        version = keys["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"cannot read {path}: it is missing or damaged") from error
    current = kind.model_fields["format_version"].default
    if version not in range(1, current + 1):
        raise UsageError(f"{path} has format version {version}: upgrade carotid-marl")
    return kind.checked(keys if version == current else upgrade(keys) | {"format_version": current})
