"""Four packages that are written against ONNX Runtime, run unchanged on it and on anyop.

python -m benchmarks.packages [PACKAGE ...] [--warm-up 8] [--write]

Each call gets an input that no earlier call had, of another size, and is timed whole, with the
package's own work. The packages choose their threads. After the warm-up the two runtimes take
turns on the same inputs, and the mean counts, so whatever is planned on the way does too.

Give them an environment of their own, since fastembed needs an older tokenizers than the tests do:

pip install . rapidocr-onnxruntime==1.4.4 fastembed==0.10.0 piper-tts==1.8.0 silero-vad==6.3
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import zoo
from .harness import ROUNDS, distance
from .pages import rewrite, table

RUNTIMES = ("anyop", "onnxruntime")
WORDS = """the a morning train river window station letter garden market music yellow quiet early
simple heavy carries opens follows finds leaves builds under beside across before and with"""

#: Calls a package on one input. The result is text, which must be equal, and numbers.
Call = Callable[[Any], tuple[list[str], np.ndarray]]


def sentence(rng: np.random.Generator, least: int, most: int) -> str:
    return " ".join(rng.choice(WORDS.split(), rng.integers(least, most + 1))).capitalize() + "."


def page(rng: np.random.Generator) -> np.ndarray:
    from PIL import Image, ImageDraw

    width, height = (int(length) for length in rng.integers((600, 400), (900, 700)))
    image = Image.new("RGB", (width, height), "white")
    for top in range(30, height - 40, 90):
        ImageDraw.Draw(image).text((20, top), sentence(rng, 2, 5), "black", font_size=26)
    return np.array(image)


def sentences(rng: np.random.Generator) -> list[str]:
    return [sentence(rng, 4, 50) for _ in range(rng.integers(1, 9))]


def utterance(rng: np.random.Generator) -> str:
    return sentence(rng, 3, 12)


def recording(rng: np.random.Generator) -> np.ndarray:
    """One to three seconds at 16 kHz of a buzz whose pitch and loudness move as a voice's do."""
    seconds = np.arange(rng.integers(16_000, 48_000)) / 16_000
    phase = 2 * np.pi * rng.uniform(90, 220) * (seconds + np.sin(5 * seconds) / 30)
    voice = sum(np.sin(k * phase) / k for k in range(1, 20)) * np.maximum(np.sin(14 * seconds), 0)
    return (voice / 5 + rng.normal(0, 0.003, len(seconds))).astype(np.float32)


def open_rapidocr() -> Call:
    from rapidocr_onnxruntime import RapidOCR

    engine = RapidOCR()

    def read(image: np.ndarray) -> tuple[list[str], np.ndarray]:
        boxes, texts, scores = zip(*engine(image)[0], strict=True)
        return [*texts, str(boxes)], np.array(scores)

    return read


def open_fastembed() -> Call:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import hf_hub_download

    files = "onnx/model.onnx", "config.json", "special_tokens_map.json", "tokenizer_config.json"
    *_, last = (hf_hub_download(zoo.MINILM, file) for file in (*files, "tokenizer.json"))
    source = ModelSource(hf=zoo.MINILM)
    TextEmbedding.add_custom_model(zoo.MINILM, PoolingType.MEAN, True, source, dim=384)
    model = TextEmbedding(zoo.MINILM, specific_model_path=str(Path(last).parent))
    return lambda texts: ([], np.array(list(model.embed(texts))))


def open_piper() -> Call:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    repository, file = zoo.VOICE
    voice = PiperVoice.load(zoo.model("piper"), hf_hub_download(repository, f"{file}.json"))
    # The noise is still drawn, but the two runtimes draw other numbers.
    repeatable = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def speak(text: str) -> tuple[list[str], np.ndarray]:
        parts = voice.synthesize(text, repeatable)
        return [], np.concatenate([part.audio_float_array for part in parts])

    return speak


def open_silero() -> Call:
    import torch
    from silero_vad import load_silero_vad

    model = load_silero_vad(onnx=True)
    return lambda audio: ([], model.audio_forward(torch.from_numpy(audio), 16_000).numpy())


class Package(NamedTuple):
    open: Callable[[], Call]
    draw: Callable[[np.random.Generator], Any]
    calls_in_a_turn: int
    tolerance: float = 1e-4  # of the relative L2 error


PACKAGES = {
    "rapidocr-onnxruntime": Package(open_rapidocr, page, 3),
    "fastembed": Package(open_fastembed, sentences, 30),
    # ONNX Runtime with and without its optimiser differs from itself by nearly 1e-4 on a waveform.
    "piper-tts": Package(open_piper, utterance, 5, tolerance=1e-3),
    "silero-vad": Package(open_silero, recording, 30),
}


class Outcome(NamedTuple):
    seconds: float
    text: list[str]
    numbers: np.ndarray


class Row(NamedTuple):
    name: str
    seconds: dict[str, float]  # of the mean call, by runtime
    error: float

    def cells(self) -> list[str]:
        ours, theirs = (self.seconds[runtime] for runtime in RUNTIMES)
        times = f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}"
        return [self.name, *times, f"**{ours / theirs:.2f}**", f"{self.error:.0e}"]


class _Runner:
    """One package on one runtime, in a process of its own."""

    current: _Runner

    def __init__(self, runtime: str, package: Package) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        if runtime == "anyop":
            from anyop.compat import onnxruntime

            onnxruntime.install()
        self.call, self.draw, self.rng = package.open(), package.draw, np.random.default_rng(0)
        _Runner.current = self


def _turn(count: int) -> list[Outcome]:
    runner, outcomes = _Runner.current, []
    for given in [runner.draw(runner.rng) for _ in range(count)]:
        began = time.perf_counter()
        result = runner.call(given)
        outcomes.append(Outcome(time.perf_counter() - began, *result))
    time.sleep(0.15)  # lets this runtime's threads stop spinning
    return outcomes


def measure(name: str, warm_up: int = 8) -> Row:
    """Raises if the runtimes disagree, so that no such time is ever reported."""
    package = PACKAGES[name]
    outcomes: dict[str, list[Outcome]] = {runtime: [] for runtime in RUNTIMES}
    with ExitStack() as stack:
        pools = {}
        for runtime in RUNTIMES:
            pool = ProcessPoolExecutor(1, get_context("spawn"), _Runner, (runtime, package))
            pools[runtime] = stack.enter_context(pool)
        for count in warm_up, *[package.calls_in_a_turn] * ROUNDS:
            for runtime, pool in pools.items():
                outcomes[runtime] += pool.submit(_turn, count).result()
    pairs = list(zip(*outcomes.values(), strict=True))
    for ours, theirs in pairs:
        if ours.text != theirs.text:
            raise SystemExit(f"{name}: got {ours.text}, but ONNX Runtime gives {theirs.text}")
    error = np.max([distance(ours.numbers, theirs.numbers) for ours, theirs in pairs])
    if not error <= package.tolerance:
        raise SystemExit(f"{name}: the error is {error:.1e}, over {package.tolerance:.1e}")
    seconds = {
        runtime: statistics.mean(outcome.seconds for outcome in each[warm_up:])
        for runtime, each in outcomes.items()
    }
    return Row(name, seconds, error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packages", nargs="*", default=PACKAGES)
    parser.add_argument("--warm-up", type=int, default=8, help="calls that are not counted")
    parser.add_argument("--write", action="store_true", help="put the table into the manual")
    options = parser.parse_args()
    rows = [measure(each, options.warm_up).cells() for each in options.packages]
    print(text := table(["Package", *RUNTIMES, "Ratio", "Error"], rows))
    if options.write:
        rewrite("packages", text)
