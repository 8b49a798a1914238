"""The baseline of `startup`: pages through lists and decodes them, and keeps nothing."""

import gc
import http.client
import sys
from urllib.parse import urlencode

import orjson

_PAGE_SIZE = 500


def main(port: str, *paths: str) -> None:
    gc.disable()  # decoded JSON has no cycles
    connection, objects = http.client.HTTPConnection("127.0.0.1", int(port)), 0
    for path in paths:
        query = {"limit": _PAGE_SIZE}
        while query.get("continue") != "":
            connection.request("GET", f"{path}?{urlencode(query)}")
            page = orjson.loads(connection.getresponse().read())
            objects += len(page["items"])
            query["continue"] = page["metadata"].get("continue", "")
    print(objects)


if __name__ == "__main__":
    main(*sys.argv[1:])
