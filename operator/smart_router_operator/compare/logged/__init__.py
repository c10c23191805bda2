"""Rehearses steps from a log, for any framework: `compare --history`."""
