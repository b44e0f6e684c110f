import json
import runpy
import sys

import huggingface_hub
import numpy as np
import onnx
from PIL import Image
from safetensors.numpy import save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace

import anyop
from tests.docs.pages import ROOT
from tests.formats.onnx.models import parse


def test_every_example_is_run_by_some_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    examples = [path.name for path in (ROOT / "examples").iterdir() if path.name[0].isalpha()]
    assert [name for name in examples if f'"examples" / "{name}"' not in tests] == []


def narrow_resnet18(width, bias):
    """Weights by the names of the real ones, in which the last bias decides the class."""
    rng = np.random.default_rng(0)
    layers = {("conv1", "bn1"): (3, 7, 7)}
    for stage in 1, 2, 3, 4:
        for block in f"layer{stage}.0", f"layer{stage}.1":
            layers |= {(f"{block}.conv{i}", f"{block}.bn{i}"): (width, 3, 3) for i in (1, 2)}
        if stage > 1:
            layers[f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1"] = width, 1, 1
    weights = {"fc.weight": np.zeros((len(bias), width)), "fc.bias": bias}
    for (conv, norm), shape in layers.items():
        weights[f"{conv}.weight"] = rng.standard_normal((width, *shape)) / 10
        for name in "weight", "bias", "running_mean", "running_var":
            weights[f"{norm}.{name}"] = np.ones(width)
    return {name: np.float32(values) for name, values in weights.items()}


def test_the_photo_classifier_names_the_likeliest_classes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_file(narrow_resnet18(4, np.log([0.1, 0.7, 0.2])), "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {0: "ant", 1: "bee", 2: "cat"}}))
    Image.new("L", (40, 30)).save("photo.jpg")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repository, name: name)
    monkeypatch.setattr(sys, "argv", ["", "photo.jpg", "--save", "saved.onnx"])
    runpy.run_path(str(ROOT / "examples" / "classify_photo.py"), run_name="__main__")
    assert capsys.readouterr().out.split() == ["70.0%", "bee", "20.0%", "cat", "10.0%", "ant"]
    assert list(anyop.load("saved.onnx").outputs) == ["probabilities"]


#: Its next token is the number of tokens that it has seen.
COUNTING = """g (int64[1,n] input_ids, int64[1,p] "past_key_values.0")
        => (float[1,1,6] logits, int64[1,t] "present.0")
        <int64 six = {6}, float[2] values = {0, 1}, int64[2] shape = {1, 1}> {
    "present.0" = Concat<axis=1>("past_key_values.0", input_ids)
    count = Size("present.0")  index = Reshape(count, shape)  logits = OneHot(index, six, values)
}"""


def test_text_is_generated_through_a_stream(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(COUNTING), "model.onnx")
    words = {word: i for i, word in enumerate(["zero", "one", "two", "three", "four", "five"])}
    tokenizer = Tokenizer(WordLevel(words))
    tokenizer.pre_tokenizer = Whitespace()
    tokenizer.save("tokenizer.json")
    monkeypatch.setattr(sys, "argv", ["", "model.onnx", "tokenizer.json", "zero one", "--tokens=3"])
    runpy.run_path(str(ROOT / "examples" / "generate_text.py"), run_name="__main__")
    assert capsys.readouterr().out == "zero one two three four\n"
