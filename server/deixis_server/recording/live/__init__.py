"""The rig's live state, for the dashboard and the preflight."""
