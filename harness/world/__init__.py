"""The simulated side of an episode: state, tools, the scripted user, the goal and harms."""
