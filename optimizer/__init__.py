"""The search for a repaired prompt. It sees the task only through callables."""
