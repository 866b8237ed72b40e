"""From audio to chunks of text. The heavy libraries load only when a model is needed."""
