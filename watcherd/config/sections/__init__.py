"""One model for each section of the config file."""
