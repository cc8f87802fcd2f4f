"""One file for each kind of connection, and the parts that several kinds share."""
