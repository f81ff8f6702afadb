import json

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, system_message

from benchmarks.rivals.common import CASES, CONCURRENCY, INSTRUCTION, URL, finish

seconds = []


@scorer(metrics=[accuracy()])
def fields():
    async def score(state, target):
        seconds.append(state.output.time)
        return Score(value=json.loads(state.output.completion) == state.metadata)

    return score


samples = [Sample(case["input"]["note"], metadata=case["expect"]) for case in CASES]
(log,) = inspect_ai.eval(
    inspect_ai.Task(samples, solver=[system_message(INSTRUCTION), generate()], scorer=fields()),
    model="openai-api/bench/old",
    model_base_url=URL,
    model_args={"api_key": "none"},
    max_connections=CONCURRENCY,
    display="none",
    log_realtime=False,
)
finish(round(log.results.scores[0].metrics["accuracy"].value * len(CASES)), seconds)
