"""The preflight: checks of the rig that tell whether a recording made now could be trusted."""
