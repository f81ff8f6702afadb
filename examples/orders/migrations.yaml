# The same model at 8 and at 4 bits a weight. README.md says what each file is for.

models:
  # USD per million tokens: the time that a token takes on one core, at 0.04 USD per core-hour.
  granite-8bit:
    local: ibm-granite/granite-4.0-350m
    price: {input: 0.061, output: 0.225, cached_input: 0.0075}
    context: 8192
  granite-4bit:
    local: ibm-granite/granite-4.0-350m:Q4_0
    price: {input: 0.055, output: 0.146, cached_input: 0.0077}
    context: 8192

migrations:
  orders:
    app:
      call: agent:answer
      replace:
        shop:cancel_order: {result: {status: cancelled}}
    corpus: cases.jsonl
    incumbent: granite-8bit
    candidates: [granite-4bit]
    budget:
      accuracy_drop: 0.05
      cost_ratio: 1.0  # the move is there to save
    optimize: false  # keeps the run short
