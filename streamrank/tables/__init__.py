"""What is published, read back and handed out."""
