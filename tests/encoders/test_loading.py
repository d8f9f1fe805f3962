"""What identifies a backbone, what is refused, and what is never run."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from actbench import ActbenchError
from actbench.encoders import hub
from actbench.encoders.build import resolve
from actbench.encoders.frozen import EncoderSetup, FrozenEncoder
from actbench.parallel.devices import device_lock
from tests.encoders.embedding import embed, key
from tests.encoders.small_models import change_config, save_small_model
from tests.helpers import Trap, run_python, wait_until

FRAMES = np.random.default_rng(0).integers(256, size=(6, 40, 50, 3), dtype=np.uint8)


@pytest.fixture
def folder(tmp_path):
    save_small_model("vit", tmp_path / "vit")
    return tmp_path / "vit"


class Hub(BaseHTTPRequestHandler):
    commit = "a" * 40

    def do_HEAD(self):
        _, _, model, _, revision, _ = self.path.split("/")
        status, code = {
            "gated": (403, "GatedRepo"),
            "missing": (404, "RepoNotFound"),
            "bare": (404, "EntryNotFound"),
            "refused": (403, ""),
        }.get(model, (200, ""))
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", self.commit if revision == "main" else revision)
        self.send_header("ETag", '"one"')
        self.send_header("Content-Length", "2")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def local_hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    template = (
        f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    )
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    yield
    hub._file_on_hub.cache_clear()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lab/gated", "is gated. Accept its terms"),
        ("lab/missing", "neither a folder here nor a model"),
        ("lab/bare", "has no config.json at main.*revision=refs/pr/"),
        ("lab/refused", "Cannot get lab/refused"),
        ("./nowhere", "is not a folder"),
    ],
)
def test_a_model_that_cannot_be_had_is_explained(local_hub, name, cause):
    with pytest.raises(ActbenchError, match=cause):
        resolve(name)


def test_the_revision_on_the_hub_is_in_the_key(local_hub, monkeypatch):
    before = key("lab/model")
    monkeypatch.setattr(Hub, "commit", "b" * 40)
    hub._file_on_hub.cache_clear()  # as in a new command
    assert key("lab/model") != before
    assert key("lab/model", revision="a" * 40) == before


def test_a_folder_is_known_by_its_bytes(tmp_path, folder):
    before = key(str(folder))
    assert key(str(shutil.copytree(folder, tmp_path / "copy"))) == before
    assert key(str(folder), frames=5, stride=0) == before
    settings = [{"frames": 4}, {"stride": 1}, {"clips": 2}, {"crops": 3}, {"precision": "float32"}]
    assert len({before, *(key(str(folder), **changed) for changed in settings)}) == 6
    assert key(save_small_model("vit", folder, seed=1)) != before


def test_what_a_config_says(tmp_path):
    specs = {
        family: resolve(save_small_model(family, tmp_path / family))
        for family in ("clip", "xclip", "videomae", "videomae-classifier")
    }
    assert [spec.has_text for spec in specs.values()] == [True, True, False, False]
    assert [spec.kinetics_labels for spec in specs.values()] == [False, True, False, True]
    assert [spec.sampling for spec in specs.values()] == [(5, 0), (4, 0), (4, 4), (4, 4)]
    with pytest.raises(ActbenchError, match="takes 4 frames, not 8"):
        key(specs["xclip"].name, frames=8)
    with pytest.raises(ActbenchError, match="takes no input_px"):
        key(specs["xclip"].name, input_px=64)


def test_a_repositorys_code_and_kernels_never_run(tmp_path, folder):
    expected = embed(FRAMES, str(folder))
    (folder / "theirs.py").write_text(f"import os\nos.mkdir({str(tmp_path / 'sprung')!r})")
    classes = dict.fromkeys(("AutoConfig", "AutoModel", "AutoImageProcessor"), "theirs.Model")
    change_config(folder, auto_map=classes, attn_implementation="lab/kernel")
    np.testing.assert_array_equal(embed(FRAMES, str(folder)), expected)
    change_config(folder, model_type="theirs")
    with pytest.raises(ActbenchError, match="needs code from its repository"):
        embed(FRAMES, str(folder))
    assert not (tmp_path / "sprung").exists()


def test_a_torch_file_gives_tensors_and_nothing_else(tmp_path, folder):
    expected = embed(FRAMES, str(folder))
    state = load_file((folder / "model.safetensors").rename(tmp_path / "w.safetensors"))
    with pytest.raises(ActbenchError, match=r"has no model\.safetensors"):
        embed(FRAMES, str(folder))
    from_file = embed(FRAMES, str(folder), weights=str(tmp_path / "w.safetensors"))
    np.testing.assert_array_equal(from_file, expected)
    torch.save(state, folder / "pytorch_model.bin")
    np.testing.assert_array_equal(embed(FRAMES, str(folder)), expected)
    torch.save({**state, "trap": Trap(tmp_path / "sprung")}, folder / "pytorch_model.bin")
    for settings in ({}, {"weights": str(folder / "pytorch_model.bin")}):
        with pytest.raises(ActbenchError, match=r"UnpicklingError|could run code"):
            embed(FRAMES, str(folder), **settings)
    assert not (tmp_path / "sprung").exists()


def test_missing_weights_are_not_left_random(folder):
    state = load_file(folder / "model.safetensors")
    del state["layernorm.weight"]
    save_file(state, folder / "other.safetensors")
    (folder / "other.safetensors").replace(folder / "model.safetensors")
    with pytest.raises(ActbenchError, match=r"lack layernorm\.weight"):
        embed(FRAMES, str(folder))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"model_type": "bert"}, "is a bert model"),
        ({"model_type": "tomorrow"}, "does not know the model type"),
        ({"quantization_config": {}}, "is quantised"),
        ({"image_size": 64}, "Cannot load"),
    ],
)
def test_an_unsupported_model_is_explained(folder, values, cause):
    change_config(folder, **values)
    with pytest.raises(ActbenchError, match=cause):
        embed(FRAMES, str(folder))


def test_a_folder_without_its_processor(folder):
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(ActbenchError, match="Save its processor"):
        embed(FRAMES, str(folder))


def test_threads_that_share_batches_get_their_own_rows_even_when_memory_runs_out(folder):
    encoder = FrozenEncoder(EncoderSetup(resolve(str(folder)), 0, 1, "float32"), "cpu")
    parts = [FRAMES[:1], FRAMES[1:4], FRAMES[4:]]
    expected = [encoder.embed(part) for part in parts]
    sizes = []

    def limit(module, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 4:
            raise torch.OutOfMemoryError

    encoder._encoder.register_forward_pre_hook(limit)
    encoder._shares_batches = True  # as on CUDA
    with ThreadPoolExecutor(3) as pool:
        with device_lock("cpu"):
            futures = [pool.submit(encoder.embed, part) for part in parts]
            wait_until(lambda: len(encoder._waiting) == 3)
        for future, rows in zip(futures, expected, strict=True):
            np.testing.assert_allclose(future.result(), rows, atol=1e-5)
    assert (sizes[0], sizes[-2:]) == (6, [4, 2])


def test_a_key_needs_neither_torch_nor_transformers(folder):
    code = (
        "import sys\nfrom actbench.experiment.variants import make_entries\n"
        "make_entries(['knn'], settings={'backbone': sys.argv[1]})[0].parameters.embeddings.key\n"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert run_python(code, folder).stdout == "set()\n"
