"""Does all that a user can ask for. The CLI and HTTP only parse and render."""
