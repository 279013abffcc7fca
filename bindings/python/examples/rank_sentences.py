"""Embeds sentences with all-MiniLM-L6-v2, and ranks them by how close their meaning is to a query's.

    pip install huggingface_hub tokenizers
    python rank_sentences.py [QUERY [SENTENCE...]]

The first run downloads the model, which has 90 MB.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import fuselift

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
QUERY = "How can I make my program run faster?"
SENTENCES = [
    "The soup needs more salt and a bay leaf.",
    "Profile the code first, then optimise its hottest loops.",
    "Interval training helps athletes to run faster.",
    "A compiler can fuse loops, so that software spends less time waiting for memory.",
    "The night train to Vienna leaves at nine.",
]


def embed(sentences: list[str]) -> np.ndarray:
    """A unit vector for each sentence: the mean of its tokens' vectors."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    encoded = tokenizer.encode_batch(sentences)
    feeds = {
        "input_ids": np.array([each.ids for each in encoded], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encoded], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encoded], np.int64),
    }
    session = fuselift.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    (token_vectors,) = session.run(["last_hidden_state"], feeds)
    sums = (token_vectors * feeds["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    query, *sentences = sys.argv[1:] or [QUERY]
    sentences = sentences or SENTENCES
    vectors = embed([query, *sentences])
    print(query)
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences), reverse=True):
        print(f"{similarity:6.2f}  {sentence}")


if __name__ == "__main__":
    main()
