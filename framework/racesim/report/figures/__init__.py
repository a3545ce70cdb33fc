"""Each figure is a function that returns a Matplotlib figure."""
