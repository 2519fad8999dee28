"""The operator's web page. It reaches the devices only through the broker."""
