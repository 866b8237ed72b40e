"""File formats. Each format's reader lies beside its writer."""
