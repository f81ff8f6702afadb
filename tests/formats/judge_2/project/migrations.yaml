models:
  old: {base_url: "http://frozen-models.test/v1", price: {input: 1, output: 2}}
  new: {base_url: "http://frozen-models.test/v1", price: {input: 0.1, output: 0.2}}
  grader: {base_url: "http://frozen-models.test/v1", price: {input: 1, output: 2}}
migrations:
  replies:
    chat: {system: prompt.md}
    corpus: corpus/cases.jsonl
    incumbent: old
    candidates: [new]
    judge: {rubric: The reply invents no policy., model: grader, audit: 100%}
    budget: {accuracy_drop: 0.5, cost_ratio: 5, p95_ratio: 1000}
    repeats: 2
    max_repeats: 10
    optimize: false
