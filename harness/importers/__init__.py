"""Other people's logs and replies, read as ours are."""
