"""Pretrained models of any library, behind one interface: from frames to features."""
