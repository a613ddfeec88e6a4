"""Line-drawn views. They build only the lines that are on screen, and never parse text as markup."""
