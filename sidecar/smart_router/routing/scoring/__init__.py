"""From a message and the past to the chance that each tool is needed."""
