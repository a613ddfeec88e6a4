"""Opens logs and reads their JSON, whatever tool wrote them."""
