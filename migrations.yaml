models:
  # Prices are USD per million tokens. A local model's are the time that a token takes on one
  # core, at 0.04 USD per core-hour: docs/benchmarks.md has the times and the command.
  smol-360m:
    local: HuggingFaceTB/SmolLM2-360M-Instruct
    price: {input: 0.080, output: 0.193, cached_input: 0.0075}
    context: 8192
  smol-135m:
    local: HuggingFaceTB/SmolLM2-135M-Instruct
    price: {input: 0.030, output: 0.083, cached_input: 0.0067}
    context: 8192

  # From the table of litellm 1.115.1. They stand here because a retired model drops out of it.
  gpt-4o:
    price: {input: 2.50, output: 10.00, cached_input: 1.25}
    context: 128000
    shutdown: 2027-01-14
  claude-sonnet-5:
    price: {input: 2.00, output: 10.00, cached_input: 0.20}
    context: 1000000

migrations:
  # Real models on this machine, no key: `make migrate`.
  expense:
    function: ExtractExpense
    corpus: corpus/expense.jsonl
    incumbent: Smol360M
    candidates: [Smol135M]
    match: {vendor: loose}
    budget:
      accuracy_drop: 0.05

  # Hosted models, with keys from .env: `make migrate ARGS=receipts`.
  receipts:
    manual: true
    function: ReviewReceipt
    corpus: corpus/receipts.jsonl
    incumbent: Gpt4o
    candidates: [CandSonnet5, CandGemini36Flash]
    match: {merchant: loose, items: unordered, items.name: loose, reimbursable: 0.005}
    assert:
      total_positive: this.total > 0
      claim_within_total: this.reimbursable <= this.total
      tax_within_total: this.tax is none or this.tax < this.total
    budget:
      accuracy_drop: 0.05
      cost_ratio: 1.2
      p95_ratio: 1.5
