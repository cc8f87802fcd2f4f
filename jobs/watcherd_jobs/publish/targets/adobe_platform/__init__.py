"""Sends XDM events to Experience Platform, which only appends, so that it has each event once.

    events    Writes rows as JSON lines, digests them, and uploads them. It runs in tasks.
    ledger    The store's record of a dataset's batches.
    batches   Every request that changes a batch, and what Platform's answers mean.
    limits    Platform's limits, and how much of them is left.
    sending   Compares each date with its batches, and decides what to withdraw and to send.

A *piece* is the events that one delivery has on one date. It is known by a digest of the events
themselves, so no rebuild, merge or renaming of files makes it new. A batch holds whole pieces of
one date. Three rules then give each event once, wherever a step is killed:

1. A batch is completed only after the ledger names it. Until then it adds nothing to the dataset.
2. A piece is sent only while no batch may hold it, and no outdated batch of its date is left.
   Only Platform's own word takes a batch out of that count.
3. A batch's tags repeat its sender, date and pieces, and they are read before a date is changed.
   So a ledger that was restored learns what it has missed, and another sender's batch is known.

Nothing here waits for Platform. A step says what is on its way, and the queue looks again.
"""
