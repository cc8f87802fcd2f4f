"""Has Spark analyse users' SQL, and runs it on narrow rows."""
