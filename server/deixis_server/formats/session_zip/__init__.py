"""The zip that holds a whole session. See docs/session-zip.md."""
