"""A function for every command. The package's top level gives them their public names."""
