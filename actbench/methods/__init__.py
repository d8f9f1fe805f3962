"""The method contract, the registry, and one file a method."""
