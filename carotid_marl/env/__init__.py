"""The game that the agents play: moves, rewards and stopping, and its PettingZoo face."""
