"""Short requests from the control plane. A tool is a module with a function `answer`."""
