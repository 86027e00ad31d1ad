"""The HTTP gateway: an ordinary client of the topics, so it scales apart from the processors."""
