"""XDF, the file format of Lab Streaming Layer."""
