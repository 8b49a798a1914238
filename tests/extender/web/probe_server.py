"""A server process for the tests. Its one argument is a JSON object of options."""

import argparse
import json
import logging
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

from flask import Flask, request

from extender.cli.options import address
from extender.errors import InputError, NumafitError
from extender.logs import configure_logging
from extender.web.server import Tls, listener_of, run_server

BOTH_WORKERS = multiprocessing.Barrier(2)


def make_app(start):
    if start == "fail in turn":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        if BOTH_WORKERS.wait():
            raise InputError("the snapshot is broken, and this worker has more to say")
        signal.sigwait([signal.SIGTERM])
    if start.startswith("fail"):
        raise InputError("the snapshot is broken")
    if start == "slow":
        logging.info("loading")
        time.sleep(600)
    app = Flask(__name__)

    @app.route("/", methods=["GET", "POST"])
    def describe():
        listener = str(listener_of(request.environ))
        return {"listener": listener, "pid": os.getpid(), "bytes": len(request.data)}

    @app.get("/wait")
    def wait():
        logging.info("a request is waiting")
        while not Path(request.args["file"]).exists():
            time.sleep(0.02)
        return {"waited": True}

    return app


def main(binds, plain_binds, tls=None, start="", **options):
    configure_logging(argparse.Namespace(log_format="json", log_level="info"))
    try:
        run_server(
            lambda: make_app(start),
            [address(each) for each in binds],
            plain_binds=[address(each) for each in plain_binds],
            tls=tls and Tls(*tls),
            on_exit=lambda: logging.info("on_exit ran"),
            **options,
        )
    except NumafitError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
