"""Cases as BAML test blocks, which `baml-cli test` and the playground run."""
