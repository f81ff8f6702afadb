import dspy

from benchmarks.rivals.common import CASES, CONCURRENCY, URL, finish

lm = dspy.LM("openai/old", model_type="chat", api_base=URL, api_key="none", cache=False)
dspy.configure(lm=lm, disable_history=True, max_trace_size=0)
examples = [dspy.Example(**case["input"], **case["expect"]).with_inputs("note") for case in CASES]


def metric(example, answer, trace=None):
    return answer.merchant == example.merchant and answer.total == example.total


evaluate = dspy.Evaluate(devset=examples, metric=metric, num_threads=CONCURRENCY)
result = evaluate(dspy.Predict("note -> merchant: str, total: float"))
finish(sum(bool(score) for _, _, score in result.results))
