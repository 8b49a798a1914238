import json
import logging
from types import SimpleNamespace

import pytest

from extender.cli.main import main
from tests.lab import make_list


@pytest.fixture
def recommend(capsys, tmp_path, monkeypatch):
    """Runs the command in this process; given `nodes`, on a snapshot of them."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-such-kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)

    def run(*flags, nodes=None):
        words = ["recommend", *map(str, flags)]
        if nodes is not None:
            (tmp_path / "nodes.json").write_text(json.dumps(make_list(nodes)))
            words.append(f"--snapshot={tmp_path}/nodes.json")
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        items = json.loads(out) if "-ojson" in words and out else []
        rows = {item["name"]: item for item in items}
        return SimpleNamespace(status=status, out=out, err=err, rows=rows)

    return run
