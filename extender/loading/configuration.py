"""Chooses the configuration of a command that looks at a cluster."""

from collections.abc import Callable, Sequence
from http import HTTPStatus

from extender.config.loader import load_config
from extender.config.model import Config
from extender.errors import InputError
from extender.files.text import display_name
from extender.kube.client import ApiError, KubeClient
from extender.kube.releases import Release, find_releases
from extender.output import some

DEFAULTS = "the default configuration"

Say = Callable[[str], None]  # gives the user a notice


class NoConfigError(Exception):
    """The installed configuration cannot be told. The message says why."""

    def __init__(self, why: str, *, is_absent: bool = False) -> None:
        super().__init__(why)
        self.is_absent = is_absent  # there surely is none


def config_for(path: str | None, client: KubeClient | None, say: Say) -> tuple[Config, str]:
    """The file at `path`, or else the installed configuration, or else the defaults.

    The text names the choice, and reads well after "using".
    """
    why = ""
    if path is not None:
        config, source = load_config(path), f"the configuration in {display_name(path)}"
    elif client is None:
        return Config(), DEFAULTS
    else:
        try:
            config, source = installed_config(releases_of(client))
        except NoConfigError as error:
            config, source, why = Config(), DEFAULTS, str(error)
    say(using(source, why))
    return config, source


def using(source: str, why: str) -> str:
    because = f", because {why}; --config gives another" if why else ""
    return f"using {source}{because}"


def releases_of(client: KubeClient) -> list[Release]:
    try:
        return find_releases(client)
    except ApiError as error:
        if error.status == HTTPStatus.UNAUTHORIZED:
            raise
        if error.status == HTTPStatus.FORBIDDEN:
            raise NoConfigError(
                "this user may not list ConfigMaps in the namespace where numafit is installed"
            ) from error
        raise NoConfigError(f"the installed one cannot be looked for: {error}") from error


def installed_config(releases: Sequence[Release]) -> tuple[Config, str]:
    """Raises `InputError` if it is broken. One broken release among others only differs."""
    readings: dict[str, Config | InputError] = {}
    for release in releases:
        if release.runs_numafit:
            try:
                readings[str(release)] = release.config()
            except InputError as error:
                readings[str(release)] = error
    if not readings:
        raise NoConfigError(
            "no ConfigMap of numafit's chart or manifests holds one", is_absent=True
        )
    first, *others = readings.values()
    if any(each != first for each in others):
        raise NoConfigError(f"the installed ones differ ({some(list(readings))})")
    if isinstance(first, InputError):
        raise InputError(f"the installed configuration is broken: {first}")
    return first, f"the configuration in {some(list(readings))}"
