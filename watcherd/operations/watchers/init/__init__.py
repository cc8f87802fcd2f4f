"""`watcherctl init`: from a folder of deliveries to a config."""
