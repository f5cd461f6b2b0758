"""Names what is wrong with an agent, and says what to do about it."""
