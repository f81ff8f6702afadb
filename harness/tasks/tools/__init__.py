"""Tool calls: their rules, their recorded answers, and the judging of their use."""
