"""Scripted model servers and project builders that tests share."""
