"""The jobs that grow and prune a corpus: harvest, review, triage and retirement."""
