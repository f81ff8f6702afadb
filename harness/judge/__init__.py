"""Free text: a model's grades, people's labels, and the audit that makes a verdict of them."""
