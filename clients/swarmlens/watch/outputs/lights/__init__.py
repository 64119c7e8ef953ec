"""Three lights that can be trusted: green only on a fresh, sure verdict."""
