"""What a command found, as text, as JSON and as a page."""
