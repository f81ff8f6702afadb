import json
from dataclasses import dataclass

from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

from benchmarks.rivals.common import CASES, CONCURRENCY, URL, finish, messages

client = AsyncOpenAI(base_url=URL, api_key="none")


@dataclass
class Fields(Evaluator):
    def evaluate(self, ctx):
        return {name: ctx.output[name] == value for name, value in ctx.expected_output.items()}


async def extract(note):
    reply = await client.chat.completions.create(model="old", messages=messages(note))
    return json.loads(reply.choices[0].message.content)


cases = [Case(inputs=case["input"]["note"], expected_output=case["expect"]) for case in CASES]
dataset = Dataset(name="bench", cases=cases, evaluators=[Fields()])
report = dataset.evaluate_sync(extract, max_concurrency=CONCURRENCY, progress=False)
passed = sum(all(each.value for each in case.assertions.values()) for case in report.cases)
finish(passed, [case.task_duration for case in report.cases])
