"""Token prices for local models, from their speed on one core of this machine.

python -m benchmarks.local_prices HuggingFaceTB/SmolLM2-135M-Instruct [--core-hour 0.04]
"""

import json
import sys
from pathlib import Path
from urllib.request import urlopen

import click

from noworse.harness.providers.local.host import LocalHost

ROUNDS = 7
PREFIX_TOKENS = 256
NEW_TOKENS = 32


def timings(server: str, prompt: list[int], reply_tokens: int) -> dict[str, float]:
    body = {"prompt": prompt, "n_predict": reply_tokens, "ignore_eos": True, "temperature": 0}
    with urlopen(f"{server}/completion", json.dumps(body).encode()) as reply:
        measured: dict[str, float] = json.load(reply)["timings"]
    return measured


def one_round(server: str, first_token: int) -> tuple[float, float, float, float]:
    """Milliseconds: an input token, an output token, a call, and that call after a prefix."""
    prefix = list(range(first_token, first_token + PREFIX_TOKENS))
    note = list(range(500, 500 + NEW_TOKENS))
    prefill = timings(server, prefix, 1)
    after_prefix = timings(server, prefix + note, NEW_TOKENS)
    alone = timings(server, note, NEW_TOKENS)
    return (
        prefill["prompt_per_token_ms"],
        alone["predicted_per_token_ms"],
        alone["prompt_ms"] + alone["predicted_ms"],
        after_prefix["prompt_ms"] + after_prefix["predicted_ms"],
    )


def core_ms_per_token(server: str) -> dict[str, float]:
    # The fastest round is the one in which the thread had its core to itself.
    rounds = [one_round(server, 1000 + number) for number in range(ROUNDS)]
    prefill, decode, alone, after_prefix = map(min, zip(*rounds, strict=True))
    # A cached token is not computed again, but every later token attends to it.
    cached = (after_prefix - alone) / PREFIX_TOKENS
    return {"input": prefill, "output": decode, "cached_input": cached}


@click.command()
@click.argument("sources", nargs=-1, required=True)
@click.option("--core-hour", default=0.04, show_default=True, help="USD for one core for an hour.")
def main(sources: tuple[str, ...], core_hour: float) -> None:
    with LocalHost(Path.cwd(), lambda line: print(line, file=sys.stderr), threads=1) as host:
        for source in sources:
            print(source)
            for kind, ms in core_ms_per_token(host.base_url(source).removesuffix("/v1")).items():
                usd = ms * 1e6 / 3_600_000 * core_hour
                print(f"  {kind:13}{ms:6.2f} ms a token  {usd:.4f} USD per million")


if __name__ == "__main__":
    main()
