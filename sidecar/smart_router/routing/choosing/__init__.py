"""From those chances and the prices to what is declared and handed over."""
