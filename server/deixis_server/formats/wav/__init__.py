"""WAV and Broadcast WAV."""
