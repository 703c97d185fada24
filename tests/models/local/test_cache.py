"""`fetch`, against a Hub of the test's own that holds a tiny model."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import gguf
import numpy as np
import pytest

from notebook_agent.models.local import fetch, is_fetched

NAME, COMMIT = "test/tiny", "a" * 40
CONFIG = {
    "model_type": "llama",
    "vocab_size": 49152,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e5,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
TOKENIZER = {"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}, "added_tokens": []}
ROWS = np.arange(32, dtype=np.float32).repeat(32).reshape(32, 32)
WEIGHTS = {
    "model.norm.weight": ROWS[:, 0],
    "model.embed_tokens.weight": ROWS[:30],
    "model.layers.0.self_attn.q_proj.weight": ROWS,
}
PAUSED_FETCH = f"""
import gguf
write = gguf.GGUFWriter.write_tensor_data
def pause(*args):
    gguf.GGUFWriter.write_tensor_data = write
    write(*args)
    input("converting\\n")
gguf.GGUFWriter.write_tensor_data = pause
fetch({NAME!r})
"""


def safetensors(weights, dtype="BF16"):
    index, data = {}, b""
    for name, values in weights.items():
        raw = (values.copy().view(np.uint32) >> 16).astype("<u2").tobytes()
        index[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data + raw)]}
        data += raw
    header = json.dumps(index).encode()
    return len(header).to_bytes(8, "little") + header + data


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = urlsplit(self.path).path, self.server.files
        if path.startswith(f"/api/models/{NAME}/tree/"):
            tree = [{"type": "file", "path": n, "size": len(b), "oid": digest(b)} for n, b in files.items()]
            body = json.dumps(tree).encode()
        elif path.startswith(f"/api/models/{NAME}"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode()
        elif path.startswith(f"/{NAME}/resolve/") and (name := path.split("/", 5)[5]) in files:
            body = files[name]
            if self.command == "GET":
                self.server.downloads.append(name)
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", digest(body))
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


def digest(body):
    return hashlib.sha1(body).hexdigest()


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """The Hub's client reads its settings at import, so these tests download in a child process."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.downloads = []
        server.files = {
            "config.json": json.dumps(CONFIG).encode(),
            "tokenizer.json": json.dumps(TOKENIZER).encode(),
            "model.safetensors": safetensors(WEIGHTS),
            "q8/tiny.gguf": b"GGUF and so on",
        }
        monkeypatch.setenv("NOTEBOOK_AGENT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for variable in ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"]:
            monkeypatch.delenv(variable, raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def refusal(python):
    def run(name=NAME, setup="", **environment):
        last = python(f"{setup}\nfetch({name!r})", **environment).communicate()[1].splitlines()[-1]
        assert last.startswith("notebook_agent.errors.SettingError")
        return last

    return run


def finish(process):
    errors = process.communicate("\n")[1]
    assert process.returncode == 0, errors
    return errors


def test_conversion_keeps_the_weights_and_pairs_up_the_rotary_rows(python):
    assert "Converting test/tiny: 100%" in finish(python(f"fetch({NAME!r})"))
    found = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(fetch(NAME)).tensors}
    order = [head + row for head in range(0, 32, 4) for row in (0, 2, 1, 3)]
    np.testing.assert_array_equal(found["output_norm.weight"], ROWS[:, 0])
    np.testing.assert_allclose(found["token_embd.weight"], ROWS[:30], rtol=0.002)
    np.testing.assert_allclose(found["blk.0.attn_q.weight"], ROWS[order], rtol=0.002)


def test_a_gguf_file_is_downloaded_once_and_alone(python, hub):
    name = f"{NAME}/q8/tiny.gguf"
    finish(python(f"fetch({name!r}); fetch({name!r})"))
    assert fetch(name).read_bytes() == b"GGUF and so on"
    assert hub.downloads == ["q8/tiny.gguf"]


@pytest.mark.parametrize(("signal", "leaves_scratch"), [(2, False), (9, True)], ids=["SIGINT", "SIGKILL"])
def test_an_interrupted_conversion_does_not_count_and_is_redone(python, tmp_path, signal, leaves_scratch):
    process = python(f"import signal; signal.signal(2, signal.default_int_handler)\n{PAUSED_FETCH}")
    assert process.stdout.readline() == "converting\n"
    process.send_signal(signal)
    process.communicate()
    assert not is_fetched(NAME)
    assert any(tmp_path.rglob("*.partial")) == leaves_scratch
    finish(python(f"fetch({NAME!r})"))
    assert is_fetched(NAME)
    assert not any(tmp_path.rglob("*.partial"))


def test_a_second_process_waits_and_does_not_convert_again(python):
    first = python(PAUSED_FETCH)
    assert first.stdout.readline() == "converting\n"
    second = python(f"fetch({NAME!r})")
    assert "Waiting for another process" in second.stderr.readline()
    finish(first)
    assert "Converting" not in finish(second)


def test_another_family_is_refused_before_its_weights_are_downloaded(refusal, hub):
    hub.files["config.json"] = json.dumps(CONFIG | {"vocab_size": 32000}).encode()
    assert "cannot be converted" in refusal()
    assert "model.safetensors" not in hub.downloads


@pytest.mark.parametrize("name", [NAME, f"{NAME}/q8/tiny.gguf"])
def test_a_full_disk_is_noticed_before_the_download(refusal, hub, tmp_path, name):
    usage = shutil.disk_usage(tmp_path)._replace(free=5)._asdict()
    setup = f"import shutil, types; shutil.disk_usage = lambda _: types.SimpleNamespace(**{usage})"
    assert "Make room" in refusal(name, setup)
    assert set(hub.downloads) <= {"config.json", "tokenizer.json"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (safetensors(WEIGHTS)[:-1], "is damaged"),
        (b"<html>Sign in to use this network</html>", "is damaged"),
        (safetensors(WEIGHTS, "F16"), "F16 weights"),
        (safetensors({"vision.weight": ROWS}), "unknown tensor"),
    ],
    ids=["cut off", "not safetensors", "dtype", "tensor"],
)
def test_unusable_weights_are_refused(refusal, hub, content, expected):
    hub.files["model.safetensors"] = content
    assert expected in refusal()
    assert not is_fetched(NAME)


def test_a_repository_without_safetensors_points_to_its_gguf_files(refusal, hub):
    del hub.files["model.safetensors"]
    assert f"local:{NAME}/FILE.gguf" in refusal()


@pytest.mark.parametrize("name", ["test/absent", f"{NAME}/absent.gguf"])
def test_an_unknown_name_is_told_from_a_network_failure(refusal, name):
    assert f"has no {name}" in refusal(name)


@pytest.mark.parametrize("name", [NAME, f"{NAME}/q8/tiny.gguf"])
def test_being_offline_says_to_check_the_connection(refusal, name):
    assert "Check the connection" in refusal(name, HF_HUB_OFFLINE="1")


def test_one_part_of_a_split_model_is_refused(refusal):
    assert "Download all parts" in refusal(f"{NAME}/big-00001-of-00002.gguf")


def test_an_unwritable_cache_names_the_setting(refusal, tmp_path):
    (tmp_path / "cache").touch()
    assert "Could not store" in refusal()
