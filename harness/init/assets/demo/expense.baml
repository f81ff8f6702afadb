class Expense {
  vendor string
  price float
}

function ExtractExpense(note: string) -> Expense {
  client Smol360M
  prompt #"
    {{ _.role("system") }}
    Extract the expense from the note.

    {{ ctx.output_format }}
    {{ _.role("user") }}
    {{ note }}
  "#
}

// A migration serves both models itself, on free ports. For anything else that calls them,
// such as `baml-cli test`, `noworse host smol-360m` listens on the port given here.
client<llm> Smol360M {
  provider openai-generic
  options {
    base_url "http://127.0.0.1:8360/v1"
    model "smol-360m"
    temperature 0
    max_tokens 60
  }
}

client<llm> Smol135M {
  provider openai-generic
  options {
    base_url "http://127.0.0.1:8135/v1"
    model "smol-135m"
    temperature 0
    max_tokens 60
  }
}
