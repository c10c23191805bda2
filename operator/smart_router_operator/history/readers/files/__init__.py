"""From a place that the user names to the JSON documents there."""
