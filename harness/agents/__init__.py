"""Whoever takes the turns: the loop, a user's function, or a script."""
