"""All that crosses the broker: topics and payload types. The camera and the tools share them."""
