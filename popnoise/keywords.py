"""The keywords of public calls: gathered into options once, and refused if misspelt."""

import dataclasses
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

from popnoise.errors import OptionError, near_matches


class Options:
    """Base of frozen dataclasses whose fields are public keywords, described under "Args:"."""


def checks_keywords[F: Callable[..., Any]](target: F) -> F:
    """Check the keywords of a function, or of a class's constructor and public methods."""
    if not isinstance(target, type):
        return passes_keywords()(target)
    for name, member in list(vars(target).items()):
        public = inspect.isfunction(member) and (name == "__init__" or not name.startswith("_"))
        if public and not inspect.getfullargspec(member).varkw and not hasattr(member, "keywords"):
            setattr(target, name, passes_keywords()(member))
    return target


def passes_keywords[F: Callable[..., Any]](*onward: Callable[..., Any]) -> Callable[[F], F]:
    """As `checks_keywords`, for a function whose `**keywords` go on to others."""

    def decorate(function: Any) -> Any:
        known = [
            name
            for each in (function, *onward)
            for name, parameter in inspect.signature(each).parameters.items()
            if parameter.kind != parameter.VAR_KEYWORD and name not in ("self", "cls")
        ]

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            _require_known(function, keywords, known)
            return function(*arguments, **keywords)

        checked.keywords = known  # type: ignore[attr-defined]
        return checked

    return decorate


def takes_options[R](function: Callable[..., R]) -> Callable[..., R]:
    """Offer the fields of a function's `Options` parameters as its own keywords, with their help.

    Callers within the package may pass the finished options instead.
    """
    signature = inspect.signature(function)
    own = signature.parameters.values()
    groups = {each.name: each.annotation for each in own if _is_group(each.annotation)}
    public = signature.replace(parameters=[p for each in own for p in _flattened(each)])

    @functools.wraps(function)
    def gathering(*arguments: Any, **keywords: Any) -> R:
        ready = {n: keywords.pop(n) for n, x in groups.items() if isinstance(keywords.get(n), x)}
        _require_known(function, keywords, list(public.parameters))
        public.bind_partial(*arguments)
        built = {name: _built(kind, keywords) for name, kind in groups.items() if name not in ready}
        return function(*arguments, **keywords, **ready, **built)

    described = "".join(map(_arguments_of, groups.values()))
    gathering.__doc__ = re.sub(
        r"(?=\nReturns:)", lambda _: described, inspect.getdoc(function) or "", count=1
    )
    gathering.__signature__ = public  # type: ignore[attr-defined]
    return gathering


def _require_known(function: Callable[..., Any], given: dict[str, Any], known: list[str]) -> None:
    for keyword in given:
        if keyword not in known:
            caller = function.__qualname__.removesuffix(".__init__")
            offer = near_matches(keyword, known, most=30) if known else "It takes none."
            raise OptionError(f"{caller} has no option {keyword!r}. {offer}")


def _is_group(kind: object) -> TypeGuard[type[Any]]:
    return isinstance(kind, type) and issubclass(kind, Options)


def _flattened(parameter: inspect.Parameter) -> Iterator[inspect.Parameter]:
    if not _is_group(parameter.annotation):
        yield parameter
        return
    for field in inspect.signature(parameter.annotation).parameters.values():
        yield from _flattened(field.replace(kind=field.KEYWORD_ONLY))


def _built(kind: type[Any], keywords: dict[str, Any]) -> Options:
    """Options from their own keywords, which are removed from `keywords`."""
    fields = dataclasses.fields(kind)
    nested = {f.name: _built(f.type, keywords) for f in fields if _is_group(f.type)}
    return kind(**nested, **{f.name: keywords.pop(f.name) for f in fields if f.name in keywords})


def _arguments_of(kind: type[Any]) -> str:
    own = textwrap.dedent((inspect.getdoc(kind) or "").partition("Args:\n")[2])
    nested = (_arguments_of(f.type) for f in dataclasses.fields(kind) if _is_group(f.type))
    return textwrap.indent(own, "    ") + "\n" + "".join(nested)
