"""One run's result as terminal output, JSON, HTML, Markdown and JUnit."""
