"""Describes the public Python names from their signatures and docstrings, for reference.py."""

import ast
import dataclasses
import importlib
import inspect
import textwrap
from collections.abc import Callable, Iterator
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, Union, get_args, get_origin, is_typeddict

from pydantic import BaseModel

from fewhop.core.inference.messages import PredictRequest
from fewhop.service.settings import Settings

PACKAGES = "fewhop.training", "fewhop.core", "fewhop.client", "fewhop.service"
LINE_LENGTH = 100
MADE_BY_METHODS = "Dataset", "Predictor"
"""Users make these with a class method, and never call the class."""
PUBLIC_FIELDS = {"Dataset": {"name", "warnings"}}
"""These classes have further fields, which only fewhop's own code reads."""
Table = Callable[[list[str], list[list[str]]], str]
"""A function that makes a Markdown table of a header and rows."""


class PythonReference:
    """The names that each package exports, and then every class of fewhop's that they mention."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._mentioned: list[type] = []

    def paragraphs(self) -> Iterator[str]:
        yield "# Python"
        yield (
            "These are the public names, and all others may change. "
            "[Use it from Python](../../guides/python.md) has examples. The fields of "
            "[a request, its reply](../requests.md) and [a report](../report.md) mean what they "
            "do in JSON."
        )
        described = []
        for package in map(importlib.import_module, PACKAGES):
            yield f"## {package.__name__}"
            yield inspect.getdoc(package) or ""
            exported = [getattr(package, name) for name in package.__all__]
            if again := [f"`{each.__name__}`" for each in exported if each in described]:
                yield f"It also exports these, which are described above: {', '.join(again)}."
            for each in sorted(exported, key=_place):
                if each not in described:
                    described.append(each)
                    yield from self._public(each)
        yield "## Parts of arguments and results"
        yield "You meet these inside the calls above, and need not import them."
        for each in self._mentioned:  # which grows as they mention others
            if each not in described:
                described.append(each)
                yield from self._public(each)

    def _public(self, thing: Any) -> Iterator[str]:
        yield f"### {thing.__name__}"
        if inspect.isclass(thing):
            yield from self._class(thing)
        else:
            yield from self._function(thing.__name__, thing)

    def _class(self, cls: type) -> Iterator[str]:
        if cls.__name__ not in MADE_BY_METHODS and not _holds_only_data(cls):
            yield self._signature(cls.__name__, cls.__init__, with_result=False)
        yield ast.get_docstring(_definition(cls)) or ""
        for base in cls.__bases__:
            if _is_ours(base) and not base.__name__.startswith("_"):
                yield f"It has all that `{self._type(base)}` has."
        if fields := list(self._fields(cls)):
            yield self._table(["Field", "Type", "Meaning"], fields)
        for name, member in vars(cls).items():
            function = member.__func__ if isinstance(member, classmethod) else member
            is_public = not name.startswith("_") and not _holds_only_data(cls)
            if is_public and inspect.isfunction(function):
                yield f"#### {cls.__name__}.{name}"
                yield from self._function(name, function)
        self._mentioned += [
            subclass for subclass in cls.__subclasses__() if subclass.__module__ == cls.__module__
        ]

    def _fields(self, cls: type) -> Iterator[list[str]]:
        """Yield each field that the class itself declares, with the docstring below it."""
        annotations = inspect.get_annotations(cls)
        public = PUBLIC_FIELDS.get(cls.__name__, annotations)
        for statement, following in pairwise([*_definition(cls).body, None]):
            if not isinstance(statement, ast.AnnAssign):
                continue
            name = ast.unparse(statement.target)
            if name in public and not name.startswith("_"):
                meaning = following.value.value if isinstance(following, ast.Expr) else ""
                yield [f"`{name}`", f"`{self._type(annotations[name])}`", meaning]

    def _function(self, name: str, function: Callable[..., Any]) -> Iterator[str]:
        prefix = "async " if inspect.iscoroutinefunction(function) else ""
        yield self._signature(prefix + name, function)
        yield inspect.getdoc(function) or ""
        if function.__qualname__ == "Predictor.predict":
            yield self._request_options()
        if function.__qualname__ == "create_app":
            yield self._service_options()

    def _request_options(self) -> str:
        rows = [
            [f"`{name}`", f"`{field.default!r}`", field.description or ""]
            for name, field in PredictRequest.model_fields.items()
            if not field.is_required()
        ]
        return self._table(["Option", "Default", "Meaning"], rows)

    def _service_options(self) -> str:
        rows = [
            [f"`{field.name}`", f"`{self._type(field.type)}`", f"`{field.default!r}`"]
            for field in dataclasses.fields(Settings)
            if field.init
        ]
        return self._table(["Option", "Type", "Default"], rows)

    def _signature(self, name: str, function: Callable[..., Any], with_result: bool = True) -> str:
        signature, parts = inspect.signature(function), []
        for parameter in signature.parameters.values():
            if parameter.name in ("self", "cls"):
                continue
            if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
                parts.append("*")
            stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            parts.append(f"{stars}{parameter.name}: {self._type(parameter.annotation)}{default}")
        result = f" -> {self._type(signature.return_annotation)}" if with_result else ""
        text = f"{name}({', '.join(parts)}){result}"
        if len(text) > LINE_LENGTH:
            text = "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])
        return f"```python\n{text}\n```"

    def _type(self, annotation: Any) -> str:
        """Spell an annotation in the same way on every version of Python, without its modules."""
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self._type(arguments[0])
        if origin in (Union, UnionType):
            return " | ".join(map(self._type, arguments))
        if origin is Literal:
            return " | ".join(map(repr, arguments))
        if origin is not None:
            return f"{self._type(origin)}[{', '.join(map(self._type, arguments))}]"
        if annotation is None or annotation is NoneType:
            return "None"
        if isinstance(annotation, list):  # the arguments of a Callable
            return f"[{', '.join(map(self._type, annotation))}]"
        if annotation is ...:
            return "..."
        if isinstance(annotation, ForwardRef):
            return annotation.__forward_arg__
        if isinstance(annotation, str):
            return annotation
        if _is_ours(annotation):
            self._mentioned.append(annotation)
        return annotation.__name__


def _is_ours(cls: Any) -> bool:
    return inspect.isclass(cls) and cls.__module__.startswith("fewhop.")


def _holds_only_data(thing: Any) -> bool:
    """Say whether this is a class that fewhop fills in, such as a reply, and users only read."""
    if not inspect.isclass(thing) or thing.__name__ in MADE_BY_METHODS:
        return False
    return dataclasses.is_dataclass(thing) or is_typeddict(thing) or issubclass(thing, BaseModel)


def _place(thing: Any) -> tuple[bool, str, int]:
    """Sort what users call before what they read, and otherwise as the source has them."""
    return _holds_only_data(thing), thing.__module__, inspect.getsourcelines(thing)[1]


def _definition(cls: type) -> ast.ClassDef:
    return ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
