"""Deciding whether cells are numbers, booleans or dates, and how they are spelt."""
