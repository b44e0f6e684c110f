"""Continue a text with a language model, whose cache a stream carries from token to token.

    pip install "tokenizers>=1"
    python examples/generate_text.py model.onnx tokenizer.json "The capital of France is"

The model is a decoder with inputs named past_key_values.* and outputs named present.*, as Optimum
and ONNX Runtime's GenAI builder write distilgpt2 or SmolLM2, in float32, float16 or 4 bits.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

import anyop


def likeliest_tokens(graph: anyop.Graph, prompt: list[int], count: int) -> Iterator[int]:
    names = [value.name for value in graph.inputs]
    carry = {name: name.replace("past_key_values", "present") for name in names if "past" in name}
    step = anyop.compile(graph).stream(carry)
    new, length = prompt, 0
    for _ in range(count):
        inputs = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, length + len(new)), np.int64),
            "position_ids": np.arange(length, length + len(new), dtype=np.int64)[None],
        }
        outputs = step(**{name: x for name, x in inputs.items() if name in names})
        logits = outputs[next(iter(outputs))]
        new, length = [int(logits[0, -1].argmax())], length + len(new)
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a text with a language model.")
    parser.add_argument("model")
    parser.add_argument("tokenizer")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(args.tokenizer).compile()
    prompt = tokenizer.encode(args.prompt).ids
    if not prompt:
        parser.error("the prompt is empty")
    added = likeliest_tokens(anyop.load(args.model), prompt, args.tokens)
    print(tokenizer.decode([*prompt, *added]))


if __name__ == "__main__":
    main()
