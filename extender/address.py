"""Where a server listens."""

import ipaddress
from typing import NamedTuple

_HIGHEST_PORT = 65535


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    """HOST:PORT. As in Go, `:8888` means every interface. Raises ValueError with the fix."""
    host, colon, port = text.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    if not colon or "/" in host or (":" in host and not bracketed):
        raise ValueError(f"expected HOST:PORT, such as 127.0.0.1:8888 or [::1]:8888, got {text!r}")
    if not (port.isascii() and port.isdigit() and int(port) <= _HIGHEST_PORT):
        raise ValueError(f"the port must be a number up to {_HIGHEST_PORT}, got {port!r}")
    return Address((host[1:-1] if bracketed else host) or "0.0.0.0", int(port))


DEFAULT_BIND = Address("127.0.0.1", 8888)  # of `numafit serve`
