"""The networks, and the model folders that hold them."""
