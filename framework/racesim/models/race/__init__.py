"""A race: its go side against its stop runner, simulated and scored."""
