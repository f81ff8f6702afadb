"""The process that serves one model. Its arguments are GGUF PORT THREADS."""

import os
import signal
import sys
from pathlib import Path

import xllamacpp

CONTEXT_TOKENS = 8192
_LOG_ERRORS_ONLY = 1


def _parameters(weights: str, port: int, threads: int) -> xllamacpp.CommonParams:
    params = xllamacpp.CommonParams()
    params.model.path = weights
    # Replies name their model, by default with its whole path.
    params.model_alias = {Path(weights).stem}
    params.offline = True
    params.verbosity = _LOG_ERRORS_ONLY
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.n_ctx = CONTEXT_TOKENS
    # With more slots, a call's latency would depend on what else is in flight.
    params.n_parallel = 1
    # The slot keeps the last prompt's prefix. A store of older prompts would make a repeat
    # faster and cheaper than any call in production.
    params.cache_ram_mib = 0
    _keep_private(params, port)
    return params


def _keep_private(params: xllamacpp.CommonParams, port: int) -> None:
    """By default any web page may read the replies, and `/slots` describes the last call."""
    params.hostnames = ["127.0.0.1"]
    params.port = port
    params.cors_origins = ""
    params.cors_credentials = False
    params.endpoint_slots = False
    params.ui = False


def main(weights: str, port: str, threads: str) -> None:
    # Ctrl-C reaches the whole process group, and the parent decides when its calls are over.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    server = xllamacpp.Server(_parameters(weights, int(port), int(threads)))
    try:
        print(server.listening_address, flush=True)
        sys.stdin.read()
    finally:
        # An orderly exit would wait for the reply that is being generated.
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
