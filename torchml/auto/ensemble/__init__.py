"""From the tuned families to a leaderboard, and from its winner to the final model."""
