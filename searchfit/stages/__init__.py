"""One module for each stage or command. Only `searchfit.pipeline` runs one after another."""
