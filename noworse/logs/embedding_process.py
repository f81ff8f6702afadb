"""The process in which litellm fetches embeddings. It is run by its path.

It writes an empty line when it is ready. Each line that it reads holds the arguments of
`litellm.embedding`, and is answered by a reply in OpenAI's format or by the name of an error.
"""

import json
import os
import sys

import litellm


def _answer(line: bytes) -> str:
    try:
        return str(litellm.embedding(**json.loads(line)).model_dump_json())
    except Exception as error:
        # Its message may quote a key.
        return type(error).__name__


def main() -> None:
    # litellm prints advice of its own, which must not get in among the answers.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as answers:
        os.dup2(2, 1)
        print(file=answers, flush=True)
        for line in sys.stdin.buffer:
            print(_answer(line), file=answers, flush=True)


if __name__ == "__main__":
    main()
