"""Reads stores as analysts do: by SQL, labelled views and previews. No Spark is needed."""
