"""The one path that simulates, fits, checks and scores, and the workers that it runs on."""
