models:
  old: {base_url: "http://frozen-models.test/v1", price: {input: 1, output: 2}}
  new: {base_url: "http://frozen-models.test/v1", price: {input: 0.1, output: 0.2}}
  thinker: {base_url: "http://frozen-models.test/v1", price: {input: 1, output: 2}}
migrations:
  expense:
    app: {call: "app:extract"}
    tools:
      get_total: {read_only: true}
    corpus: corpus/cases.jsonl
    incumbent: old
    candidates: [new]
    budget: {accuracy_drop: 0.5, malformed_rise: 0.5, cost_ratio: 5, p95_ratio: 1000}
    repeats: 2
    max_repeats: 8
    optimize: {reflection: thinker}
    rollout:
      shadow: {rpm: 60000}
