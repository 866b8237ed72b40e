"""From speech to verified references: recognition, proposals, and correction in Label Studio."""
