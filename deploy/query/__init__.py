"""The search that an application sends: reading the one it has, and building the next one around it."""
