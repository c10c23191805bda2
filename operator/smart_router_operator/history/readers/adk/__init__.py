"""What ADK stores: sessions, eval sets, its database and its analytics table."""
