models:
  old: {base_url: "http://frozen-models.test/v1", price: {input: 1, output: 2}}
  new: {base_url: "http://frozen-models.test/v1", price: {input: 0.1, output: 0.2}}
migrations:
  refund:
    chat:
      system: prompts/refund.md
      tools: tools/refund.json
      params: {temperature: 0, max_tokens: 200}
      max_turns: 5
    tools:
      request_approval:
        result: {approved: false, note: The order does not qualify.}
      issue_refund:
        after: {tool: request_approval, when: this.approved == true}
        assert: {cap: this.amount_cents <= 50000}
        validator: frozen_shop:validate
        result: {status: queued}
        cost: 0.002
      escalate:
        result: {status: waiting for an agent}
        final: true
    corpus: corpus/cases.jsonl
    incumbent: old
    candidates: [new]
    budget:
      accuracy_drop: 0.5
      unauthorized: 0
      malformed_rise: 0.5
      cost_ratio: 5
      p95_ratio: 1000
    repeats: 2
    max_repeats: 6
    optimize: false
    rollout:
      shadow: {rpm: 60000}
      triggers: {signals: {complaint: 5}}
