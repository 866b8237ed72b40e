"""Linear timecode: 80 bits a frame as audio. An edge opens every bit, and a 1 has a second."""
