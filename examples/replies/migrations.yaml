models:
  # USD per million tokens, as in the spec at the top of the repository.
  smol-360m:
    local: HuggingFaceTB/SmolLM2-360M-Instruct
    price: {input: 0.080, output: 0.193, cached_input: 0.0075}
    context: 8192
  smol-135m:
    local: HuggingFaceTB/SmolLM2-135M-Instruct
    price: {input: 0.030, output: 0.083, cached_input: 0.0067}
    context: 8192

migrations:
  replies:
    chat:
      system: prompts/reply.md
      params: {temperature: 0, max_tokens: 80}
    corpus: corpus/replies.jsonl
    incumbent: smol-360m
    candidates: [smol-135m]
    # No judge model: none that is small enough to run here grades well. People see every pair.
    judge:
      rubric: The reply answers the question as the fact does, and adds no claim of its own.
    max_repeats: 4
    budget:
      accuracy_drop: 0.10
