"""Checks YAML values against a pydantic schema, and explains the errors to the user."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from pytest_npu.errors import InputError, Key, suggest

MAX_PROBLEMS = 8

_S = TypeVar("_S", bound="ConfigModel")


class ConfigModel(BaseModel):
    """A mapping in a file that users write. Unknown keys are errors, and nothing is coerced."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def __deepcopy__(self, memo: object = None) -> Self:
        """It is frozen, so pydantic need not copy it for each use as a default."""
        return self

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise at_key(key, f"unknown key '{key}'; {suggest(key, cls.model_fields)}")
        return data


def at_key(key: str, message: str) -> PydanticCustomError:
    """For validators: an error about one key of the mapping under validation."""
    return PydanticCustomError("at_key", "{message}", {"message": message, "key": key})


def validate(schema: type[_S], data: Any, where: Callable[[Key], str] | None) -> _S:
    """Validates the data. Without `where`, the error has only the first problem, and its key."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        problems = list(dict.fromkeys(map(_problem, error.errors())))[:MAX_PROBLEMS]
        if where is None:
            raise InputError(problems[0][1], key=problems[0][0]) from None
        raise InputError("\n".join(f"{where(key)}: {text}" for key, text in problems)) from None


def _problem(detail: ErrorDetails) -> tuple[Key, str]:
    key: Key = tuple(part for part in detail["loc"] if part != "[key]")
    context = detail.get("ctx", {})
    given = detail["input"]
    if "env" in key and "=" in str(key[-1]):  # NAME=value was read as a key
        return key, f"{_prefix(key[:-1])}write each variable as NAME: value"
    match detail["type"]:
        case "at_key":
            return (*key, context["key"]), f"{_prefix(key)}{context['message']}"
        case "missing":
            return key, f"{_prefix(key[:-1])}the key '{key[-1]}' is missing"
        case "value_error":
            text = str(context["error"])
        case "literal_error" if isinstance(given, str):
            valid = [
                word.strip("'") for word in context["expected"].replace(" or ", ", ").split(", ")
            ]
            text = f"unknown value '{given}'; {suggest(given, valid)}"
        case "model_type" | "dict_type":
            text = f"should be a mapping of keys to values, not {_brief(given, key)}"
        case _:
            text = f"{detail['msg'].removeprefix('Input ')}, not {_brief(given, key)}"
    return key, f"{_prefix(key)}{text}"


def _prefix(key: Key) -> str:
    return ".".join(str(part) for part in key) + ": " if key else ""


def _brief(value: object, key: Key) -> str:
    text = "an empty value" if value is None else repr(value)
    if value is not None and ("env" in key or "'env'" in text):  # it may be a secret
        return "a list" if isinstance(value, list) else "the given value"
    return text if len(text) <= 60 else text[:57] + "..."
