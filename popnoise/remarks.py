"""Notes and warnings as data: a code and its values. A remarks.toml has the words for each."""

import functools
import string
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from popnoise.display import number, span
from popnoise.results import Interval
from popnoise.spelling import option

MOST_LISTED, MOST_NAMED = 10, 4


def some_of(names: Iterable[str]) -> str:
    """A list in words, cut short when it is long."""
    if len(names := list(names)) > MOST_NAMED:
        return f"{'; '.join(names[: MOST_NAMED - 1])} and {len(names) - MOST_NAMED + 1} more"
    return "; ".join(names)


FORMS: dict[str, Callable[[Any], str]] = {
    "number": lambda value: number(float(value)),
    "span": lambda found: span(found.lower, found.upper),
    "and": lambda items: " and ".join(map(str, items)),
    "list": lambda items: (
        ", ".join(map(str, items[:MOST_LISTED])) + (", …" if items[MOST_LISTED:] else "")
    ),
    "ends": lambda items: ", ".join([*items[:2], "…", items[-1]] if items[5:] else items),
    "where": lambda names: f"For {some_of(names)}," if names else "Here",
    "some": some_of,
}
"""How a template may show a value, as in {rows:list}, besides Python's own formats."""


class Remark(str):
    """A sentence that knows what it says. Test its `code` and `values`, never its words."""

    code: str
    values: dict[str, Any]

    def __new__(cls, code: str, text: str | None = None, /, **values: Any) -> Self:
        """`text` is for a remark that was worded earlier, such as a stored one."""
        worded = _Wording().vformat(templates()[code], (), values) if text is None else text
        remark = super().__new__(cls, worded)
        remark.code, remark.values = code, values
        return remark

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)

    def about(self, subject: str) -> "Remark":
        """The same remark, said of one file or group among others."""
        return Remark(self.code, f"{subject}: {self}", **self.values | {"subject": subject})

    @property
    def gist(self) -> tuple[str, ...]:
        """What remarks have in common if they differ only in their figures."""
        words = (value for value in self.values.values() if isinstance(value, str))
        return self.code, *(word.code if isinstance(word, Remark) else word for word in words)


def records(notes: Sequence[Remark], warnings: Sequence[Remark]) -> dict[str, Any]:
    """Remarks as JSON holds them: the sentences, and beside those their codes and values."""
    coded = [
        {"kind": kind, **_as_data(remark)}
        for kind, remarks in (("warning", warnings), ("note", notes))
        for remark in remarks
    ]
    return {"warnings": list(warnings), "notes": list(notes), "remarks": coded}


def _as_data(value: Any) -> Any:
    """A remark's code and values, with those of any remarks within it."""
    if isinstance(value, Remark):
        values = {name: _as_data(each) for name, each in value.values.items()}
        return {"code": value.code, "values": values, "text": value}
    return list(map(_as_data, value)) if isinstance(value, list) else value


def restored(stored: Mapping[str, Any]) -> dict[str, tuple[Remark, ...]]:
    """The remarks of stored `records`. Sentences that were stored without a code get "stored"."""
    coded = {each["text"]: _from_data(each) for each in stored.get("remarks", ())}
    return {
        kind: tuple(coded.get(text, Remark("stored", text)) for text in stored[kind])
        for kind in ("warnings", "notes")
    }


def _from_data(value: Any) -> Any:
    if isinstance(value, dict) and "code" in value:
        values = {name: _from_data(each) for name, each in value["values"].items()}
        return Remark(value["code"], value["text"], **values)
    if isinstance(value, dict) and "lower" in value:
        return Interval(**value)
    return list(map(_from_data, value)) if isinstance(value, list) else value


@functools.cache
def templates() -> dict[str, str]:
    files = sorted(Path(__file__).parent.rglob("remarks.toml"))
    texts = [file.read_text(encoding="utf-8") for file in files]
    return tomllib.loads("\n".join(texts))


class _Wording(string.Formatter):
    def get_field(self, name: str, args: Any, kwargs: Any) -> Any:
        return (option(name), name) if name[:2] == "--" else super().get_field(name, args, kwargs)

    def format_field(self, value: Any, form: str) -> Any:
        return FORMS[form](value) if form in FORMS else format(value, form)
