"""What the transcript formats share: ELAN, TextGrid and WhisperX."""
