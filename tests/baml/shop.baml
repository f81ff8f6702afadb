// A project that uses the syntax of real ones. function Decoy() -> int { prompt #"no"# }
{// A block comment, with a class Decoy { } in it. //}

generator app {
  output_type python/pydantic
  output_dir "../"
  version "0.80.0"
}

retry_policy Patient {
  max_retries 2
  strategy {
    type constant_delay
    delay_ms 1
  }
}

client<llm> Main {
  provider openai
  retry_policy Patient
  options {
    model gpt-4o // no quotes
    base_url http://127.0.0.1:9/v1
    temperature 0.5
    stop ["\n\n", "END"]
    max_tokens null
    default_role "user"
    headers {
      "x-team" env.TEAM
    }
    response_format { type json_object }
  }
}

client<llm> Spare{
  provider "anthropic"
  options { 
    model env.SPARE_MODEL
    api_key env.SPARE_KEY
    base_url "http://127.0.0.1:9"
  }
}

client<llm> Either {
  provider baml-fallback
  options {
    strategy [
      Main
      Spare
    ]
  }
}

/// What a customer wants.
enum Intent {
  Refund @alias("k1")
  @description(#"
    Wants money back.
  "#)

  // Not yet sold.
  Rent @skip
  Other @description(anything else)
  @@dynamic
}

type Cents = int @assert(positive, {{ this > 0 }})
type Tree = int | string | Tree[] | map<string, Tree>

class Line {
  name string @alias(title) @description("As \"printed\"") // trailing
  price Cents
  size "S" | "M" | 42 | true
  notes (string | null)[]?
  parts Line[] @stream.done

  @@assert({{ this.name != "" }})
}

class Order {
  intent Intent
  lines Line[]
  weight float @check(light, {{ this < 10 }})
  extra map<string, Tree>?
}

class Unused {
  nothing bool
}

template_string Rules #"
  Be brief.
"#

template_string Show(line: Line) #"
  {{ Rules() }} {{ line.name }}
"#

function Read(
  message: string, // as it was typed
  earlier: Line[],
  photo: image?,
) -> Order {
  // client Spare
  client Main // the usual one
  prompt ##"
    {% for line in earlier %}
      {{ Show(line) }}
    {% endfor %}
    Say "#1". // This is no comment.
    {{ ctx.output_format }}
    {{ _.role("user") }}
    {{ message }} {% if photo %}{{ photo }}{% endif %}
  "##
}

function Count(text: string @assert({{ this|length > 0 }})) -> int | null {
  prompt #"Count {{ text }}"#
  client "openai/gpt-4o-mini"
}

function Twice(n: int) -> int {
  let doubled = n * 2;
  doubled
}

test refund {
  functions [Read, Count]
  args {
    message #"
      My kettle
        leaks.
    "#
    earlier [
      {
        name "Kettle"
        price 1250
        size "S"
        parts []
      }
    ]
    text two words
  }
  @@check(is_refund, {{ this.intent == "Refund" }})
  @@assert({{ _.checks.is_refund }})
}

test with_new_intent {
  functions [Read]
  type_builder {
    dynamic enum Intent {
      Praise
    }
  }
  args {
    message "Thanks!"
    earlier []
  }
}
