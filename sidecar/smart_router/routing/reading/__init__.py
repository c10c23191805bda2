"""What a message says: its words, its passages and the tools that it names."""
