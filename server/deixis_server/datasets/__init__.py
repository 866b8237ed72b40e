"""Data that enters or leaves a hub: imports, exports, releases, and the participants' privacy."""
