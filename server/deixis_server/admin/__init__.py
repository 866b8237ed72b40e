"""Administration of an installation: backup, restore, verification and `deixis doctor`."""
