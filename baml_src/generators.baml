// For an app that calls these functions: `baml-cli generate --from baml_src`.
// noworse itself never needs the generated client.
generator python_client {
  output_type "python/pydantic"
  output_dir "../"
  version "0.226.3"
  default_client_mode sync
}
