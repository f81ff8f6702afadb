"""One comparison of models, from its calls to its result."""
