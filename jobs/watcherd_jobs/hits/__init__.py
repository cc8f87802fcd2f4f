"""Adobe's rules for hits, the deliveries that a store holds, and who is erased from them."""
