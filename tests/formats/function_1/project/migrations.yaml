models:
  old: {price: {input: 1, output: 2}}
  new: {price: {input: 0.1, output: 0.2}}
migrations:
  expense:
    function: Extract
    corpus: corpus/cases.jsonl
    candidates: [New]
    match: {merchant: loose, total: 0.01}
    assert: {positive: this.total > 0}
    budget:
      accuracy_drop: 0.5
      p95_ratio: 1000
    repeats: 2
    max_repeats: 6
    optimize: false
    rollout:
      shadow: {rpm: 60000}
      triggers: {signals: {complaint: 5}}
