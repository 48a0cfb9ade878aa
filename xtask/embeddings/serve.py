"""Serves all-MiniLM-L6-v2 on loopback as an OpenAI-compatible embeddings endpoint, and prints its URL."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Model:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.tokenizer.enable_truncation(256)
        self.tokenizer.no_padding()
        self.session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    def embed(self, text: str) -> tuple[list[float], int]:
        """The mean of its tokens' vectors, and how many those are."""
        ids = numpy.array([self.tokenizer.encode(text).ids], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return self.session.run(None, inputs)[0][0].mean(axis=0).tolist(), ids.size


def main() -> None:
    model = Model()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            embedded = [model.embed(text) for text in texts]
            data = [{"index": at, "embedding": vector} for at, (vector, _) in enumerate(embedded)]
            usage = {"prompt_tokens": sum(tokens for _, tokens in embedded)}
            body = json.dumps({"object": "list", "data": data, "usage": usage}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
