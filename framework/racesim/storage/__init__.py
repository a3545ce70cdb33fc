"""What racesim keeps on disk: output folders, and the store of a study's results."""
