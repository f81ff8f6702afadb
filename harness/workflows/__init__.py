"""The jobs behind the commands: plan, check, migrate, repair, apply."""
