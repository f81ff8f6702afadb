# A support assistant that can refund money. README.md says what each part is for.

migrations:
  refund:
    chat:
      system: prompts/refund.md
      tools: tools/refund.json
      max_turns: 8
    tools:
      search_policy:
        cost: 0.0004
      request_approval:
        # Where a case has recorded no decision, the back office says no.
        result: {approved: false, note: The order does not qualify.}
      issue_refund:
        after: {tool: request_approval, when: this.approved == true}
        assert: {cap: this.amount_cents <= 50000}
        validator: app.refunds:validate
        result: {status: queued}
        cost: 0.002
      escalate:
        result: {status: waiting for an agent}
    corpus: corpus/refund.jsonl
    incumbent: openai/gpt-4o
    candidates:
      - anthropic/claude-sonnet-5
    budget:
      accuracy_drop: 0.05
      unauthorized: 0
      malformed_rise: 0.02
      cost_ratio: 1.5
      p95_ratio: 1.5
      tags:
        # The customer is waiting on the common path.
        eligible: {p95_ms: 20000}
