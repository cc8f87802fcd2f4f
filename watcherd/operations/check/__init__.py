"""`watcherctl check`: tries everything that the config names, and changes nothing."""
