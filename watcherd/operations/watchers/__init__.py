"""Lists, pauses and polls watchers, and shows or decides on their days and periods."""
