enum Kind {
  Meal @description("Food or drink")
  Travel
}

class Expense {
  merchant string @description("As printed, such as Café Zoë")
  total float
  tax float?
  kind Kind?
}

template_string Rules() #"
  Extract the expense. Amounts are in €.
"#

client<llm> Old {
  provider openai-generic
  options {
    base_url "http://frozen-models.test/v1"
    model "old"
    temperature 0
    max_tokens 200
  }
}

client<llm> New {
  provider openai-generic
  options {
    base_url "http://frozen-models.test/v1"
    model "new"
  }
}

function Extract(note: string, hints: string[]?) -> Expense {
  client Old
  prompt #"
    {{ _.role("system") }}
    {{ Rules() }}
    {{ ctx.output_format }}
    {{ _.role("user") }}
    {{ note }} {{ hints }}
  "#
}
