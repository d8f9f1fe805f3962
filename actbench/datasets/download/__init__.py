"""Archives, and the hosts that serve them."""
