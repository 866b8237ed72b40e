"""The rig as it is now, for the dashboard and the preflight."""
