"""The sections of a study's report. Each adds itself to the page if the tables suit it."""
