"""What racesim keeps on disk: output folders, the store of a study's results, and their fingerprints."""
