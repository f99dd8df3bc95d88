import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import crownmap
from crownmap.base.cores import is_on_one_core, keep_to_one_core, one_core

WATCHED_LOAD = """
import os, sys

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            if os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
                sys.exit("telemetry would start")
            print("loading")

sys.meta_path.insert(0, Watch())
from crownmap.base.errors import CrownmapError
from crownmap.models.onnx_graph import run_graph
try:
    run_graph(b"no graph", {})
except CrownmapError:
    print("refused")
"""


def test_telemetry_is_off_before_the_runtime_loads(tmp_path):
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path))
    environment = os.environ | home | {"ORT_DISABLE_TELEMETRY": "0"}
    done = subprocess.run(
        [sys.executable, "-c", WATCHED_LOAD], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["loading", "refused"]
    assert not list(tmp_path.iterdir())  # with telemetry, a device id and a queue of events are kept here


def test_one_module_alone_loads_the_runtime():
    sources = Path(crownmap.__file__).parent.rglob("*.py")
    loaders = [file.name for file in sources if re.search(r"(import|from) onnxruntime", file.read_text("utf-8"))]
    assert loaders == ["onnx_graph.py"]


def test_only_workers_keep_to_one_core():
    with ThreadPoolExecutor(1, initializer=keep_to_one_core) as pool:
        assert pool.submit(is_on_one_core).result()
    with one_core():
        assert is_on_one_core()
    assert not is_on_one_core()
