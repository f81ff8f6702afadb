"""Text and YAML files, read without guessing and written without loss."""
