"""The `otshift` command."""
