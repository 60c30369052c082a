"""From what a user asks for to studies: names resolved, data read and splits drawn, before any training."""
