"""What is wrong with a suite, found before any call."""
