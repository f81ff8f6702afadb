retry_policy Twice {
  max_retries 2
}

client<llm> OpenAi {
  provider openai
  options {
    model "gpt-4o"
    temperature 0.2
    max_completion_tokens 300
    seed 7
  }
}

client<llm> Gateway {
  provider openai
  retry_policy Twice
  options {
    model "gpt-4o"
    base_url "http://gateway.test/v1/"
    api_key env.FROZEN_KEY
    headers { "x-team" "billing" }
    default_role "user"
  }
}

client<llm> Responses {
  provider openai-responses
  options {
    model "gpt-4o"
    max_output_tokens 300
  }
}

client<llm> Claude {
  provider anthropic
  options {
    model "claude-sonnet-4-5"
    max_tokens 300
    top_k 5
    stop_sequences ["END"]
  }
}

client<llm> Gemini {
  provider google-ai
  options {
    model "gemini-2.5-flash"
    generationConfig { temperature 0.2, maxOutputTokens 300 }
  }
}

client<llm> Vertex {
  provider vertex-ai
  options {
    model "gemini-2.5-flash"
    location "us-central1"
    project_id "shop"
  }
}

client<llm> Bedrock {
  provider aws-bedrock
  options {
    model "amazon.nova-pro-v1:0"
    region "us-east-1"
    inference_configuration { max_tokens 300 }
  }
}

client<llm> Azure {
  provider azure-openai
  options {
    resource_name "shop"
    deployment_id "prod"
    api_version "2024-10-21"
  }
}

client<llm> OpenRouter {
  provider openrouter
  options {
    model "openai/gpt-4o"
  }
}

client<llm> Ollama {
  provider ollama
  options {
    model "llama3"
  }
}

client<llm> OldSpelling {
  provider baml-openai-chat
  options {
    model "gpt-4o"
  }
}

client<llm> FromEnv {
  provider openai-generic
  options {
    model env.FROZEN_MODEL
    base_url env.FROZEN_URL
    reasoning_effort env.FROZEN_EFFORT
  }
}

client<llm> Fallback {
  provider fallback
  options {
    strategy [Claude, OpenAi]
  }
}

client<llm> RoundRobin {
  provider round-robin
  options {
    strategy [OpenAi, Claude, FromEnv]
  }
}

client<llm> Nested {
  provider fallback
  options {
    strategy [RoundRobin, Old]
  }
}
