"""An agent's tools, indexed by meaning, by keyword and by what they take and return."""
