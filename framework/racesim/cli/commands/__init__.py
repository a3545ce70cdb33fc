"""One module for each command. It defines `command`, and imports heavy things inside its function."""
