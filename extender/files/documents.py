"""The Kubernetes objects in files, folders and standard input."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from extender.errors import FieldError, FieldPath, InputError
from extender.fields import Fields, Json
from extender.files.sections import Section, split_sections
from extender.files.syntax import TEMPLATE_FIX, is_template
from extender.files.text import display_name, files_at, read_text
from extender.output import printable

# Takes an error and lets the reading go on. Without one, the first error is raised.
OnError = Callable[[InputError], None] | None


class Document(NamedTuple):
    """One object, and where it came from."""

    fields: Fields
    section: Section
    path: FieldPath = ()  # to the object, when it is an item of a List

    @property
    def file(self) -> str:
        return self.section.file

    @property
    def kind(self) -> str:
        kind = self.fields.raw.get("kind")
        return kind if isinstance(kind, str) else ""

    @property
    def name(self) -> str:
        """Empty if it has none that can be read."""
        try:
            metadata = self.fields.child("metadata")
            return metadata.scalar("name") or metadata.scalar("generateName")
        except FieldError:
            return ""

    def describe(self, path: FieldPath = ()) -> str:
        """Such as `web.yaml:12: Deployment web`, with the line of the field at `path`."""
        place = self.section.place((*self.path, *path))
        label = f"{self.kind} {self.name}".strip()
        return f"{place}: {printable(label)}" if label else place

    def located(self) -> AbstractContextManager[None]:
        """Adds the file, the line and the object to a FieldError."""
        return located_in(self.describe)


@contextmanager
def located_in(place: Callable[[FieldPath], str]) -> Iterator[None]:
    """Turns a FieldError into an InputError that starts with the field's place."""
    try:
        yield
    except FieldError as error:
        fix = f"; {TEMPLATE_FIX}" if is_template(error.problem) else ""
        raise InputError(f"{place(error.path)}: {error}{fix}") from error


@contextmanager
def reporting(on_error: OnError) -> Iterator[None]:
    """Hands an InputError to `on_error`, and goes on after the block."""
    try:
        yield
    except InputError as error:
        if on_error is None:
            raise
        on_error(error)


def read_objects(paths: Iterable[str], on_error: OnError = None) -> Iterator[Document]:
    """Every object in these files, folders or `-`, with Lists flattened."""
    for path in paths:
        with reporting(on_error):
            for file in files_at(path):
                with reporting(on_error):
                    yield from objects_in(display_name(file), read_text(file), on_error)


def objects_in(name: str, text: str, on_error: OnError = None) -> Iterator[Document]:
    """The same for one text, such as a request's body. `name` stands for it in errors."""
    for whole in split_sections(name, text, as_kubectl=True):
        with reporting(on_error):
            for section, value in whole.decode():
                yield from _objects(section, value, (), {}, on_error)


def _objects(
    section: Section, value: object, path: FieldPath, implied: Json, on_error: OnError
) -> Iterator[Document]:
    if isinstance(value, list) and not path:
        items = value
    elif isinstance(value, dict):
        document = Document(Fields(implied | value if implied else value), section, path)
        kind = document.kind
        if not (
            isinstance(value.get("items"), list) or (kind.endswith("List") and "items" in value)
        ):
            yield document
            return
        items, path = [], (*path, "items")
        with reporting(on_error), document.located():
            items = document.fields.items("items")
        # The API server leaves these out of the items of a typed list, such as a PodList.
        if kind.endswith("List") and kind != "List":
            implied = {"kind": kind.removesuffix("List"), "apiVersion": value.get("apiVersion")}
    else:
        got = reprlib.repr(value)
        fix = TEMPLATE_FIX if is_template(got) else "give what kubectl get -o yaml prints"
        with reporting(on_error):
            raise InputError(f"{section.place(path)}: expected an object, got {got}; {fix}")
        return
    for index, item in enumerate(items):
        if item is not None:
            yield from _objects(section, item, (*path, index), implied, on_error)
