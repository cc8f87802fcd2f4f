"""One file for each kind of target, and the parts that several kinds share."""
