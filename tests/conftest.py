import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from hypothesis import settings

import toy_tasks
from helpers import SMALL, TEST_ALL, Result
from proteinbert_pytorch.cli.main import main
from proteinbert_pytorch.convert_weights import build_model
from proteinbert_pytorch.runtime.fast_cpu import swap
from proteinbert_pytorch.spec.head import new_head
from proteinbert_pytorch.spec.tasks import Task
from proteinbert_pytorch.weights.export import write_official
from proteinbert_pytorch.weights.pt_file import write_checkpoint
from proteinbert_pytorch.weights.seeded import seeded_weights

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def models_dir(tmp_path_factory, monkeypatch):
    """Keeps every test away from the user's own weights."""
    folder = tmp_path_factory.mktemp("models")
    monkeypatch.setenv("PROTEINBERT_MODELS_DIR", str(folder))
    return folder


@pytest.fixture(autouse=True)
def blank_run_pictures(request, monkeypatch):
    """Drawing takes half of a small run's time, so only tests marked `draws` do it."""
    if not request.node.get_closest_marker("draws"):
        for name in ("training.run_folder.plot_losses", "finetune.plot_scores"):
            monkeypatch.setattr(f"proteinbert_pytorch.{name}", lambda *given: given[-1].touch())


@pytest.fixture(autouse=True)
def small_network_takes_the_fast_layers(monkeypatch):
    """It is too narrow to gain from them, but it stands for the full-size one, which does."""
    monkeypatch.setattr(swap, "NARROWEST", SMALL.d_seq)


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def small_weights():
    return seeded_weights(SMALL, seed=1)


@pytest.fixture(scope="session")
def small_pickle(small_weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "small.pkl"
    write_official(small_weights, path)
    return path


@pytest.fixture
def small_model(small_weights):
    return build_model(small_weights)


@pytest.fixture(scope="session")
def numeric_model(small_weights, tmp_path_factory):
    """A model.pt with an untrained numeric head, at seq_len 64."""
    path = tmp_path_factory.mktemp("weights") / "numeric.pt"
    write_checkpoint(replace(small_weights, head=new_head(SMALL, Task("numeric"), 64, 0)), path)
    return path


@pytest.fixture
def train(cli, small_pickle, tmp_path):
    """Runs `finetune` briefly on a toy task, or on the given (sequences, labels)."""

    def call(*options, task=("binary", False), output="run", n_records=40, rows=None):
        rows = rows or toy_tasks.labelled(*task, n_records, 1)
        table = toy_tasks.write_table(tmp_path / "t.csv", *rows)
        chosen = ["--train", table, "--task", task[0], "--weights", small_pickle]
        chosen += ["--seq-len", 32, "--batch-size", 8, "--max-epochs", 2]
        if task[1]:
            chosen.append("--per-residue")
        return cli("finetune", *chosen, "--output", tmp_path / output, *options)

    return call


@pytest.fixture
def server(monkeypatch):
    """A loopback server. `routes` maps a path to bytes, or to a function of the request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.requests.append(self.path)
            answer = http.routes.get(self.path)
            if answer is None:
                self.send_error(404)
            elif callable(answer):
                answer(self)
            else:
                self.send_response(200)
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.routes, http.requests = {}, []
        http.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


@pytest.fixture
def use_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time of day, and every worker must arrive at the same names."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(config, items):
    if not TEST_ALL:
        config.hook.pytest_deselected(items=[i for i in items if "thorough" in i.keywords])
        items[:] = [item for item in items if "thorough" not in item.keywords]
    # The slow files go first, so that no worker is left with one at the end.
    slow = {i.path for i in items if i.get_closest_marker("tensorflow") or "npu" in i.path.name}
    items.sort(key=lambda item: item.path not in slow)
